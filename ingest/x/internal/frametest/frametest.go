// Package frametest holds odd and bad frames, for the tests of the decoder and
// of the whole source. "$SID" stands for a frame's position.
package frametest

import (
	"strings"

	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

// Odd frames are events, however strange. Each has a record id of its own.
var Odd = []string{
	`{"id":" a ","sid":"$SID","type":"t"}`,
	`{"id":"a b","sid":"$SID","type":"t"}`,
	`{"id":"a\r\nb","sid":"$SID","type":"t"}`,
	`{"id":"a:update","sid":"$SID","type":"t"}`,
	`{"id":"a:update~","sid":"$SID","type":"t"}`,
	`{"id":"\ud800","sid":"$SID","type":"t","data":{"text":"\udc00"}}`,
	`{"id":"\ud801","sid":"$SID","type":"t"}`,
	`{"id":123456789012345678901234567890,"sid":"$SID","type":"t"}`,
	`{"id":123456789012345678901234567891,"sid":"$SID","type":"t"}`,
	`{"id":"` + strings.Repeat("i", 10_000) + `","sid":"$SID","type":"t"}`,
	`{"id":"long sid","sid":"` + strings.Repeat("s", 10_000) + `","type":"t"}`,
	`{"id":"twice","sid":"$SID","type":"t","k":1,"k":2}`,
	`{"id":"twice","sid":"$SID","type":"t","op":"delete"}`,
	`{"id":"deep","sid":"$SID","type":"été:1","k":` + nested(rawjson.MaxDepth-1) + `,"s":"\"` + strings.Repeat("[", 200) + `"}`,
	`{"id":"shapes","sid":"$SID","type":"feedgate","target":[],"data":"x","kind_final":1,"ts":1e99}`,
}

// A BadFrame is an input, and the reason for which it must be rejected.
type BadFrame struct {
	Input  string
	Reason schema.RejectReason
}

// Bad frames must be rejected, and one that has "$SID" with its position.
var Bad = []BadFrame{
	{`not json`, schema.RejectInvalidJSON},
	{`{"sid":17`, schema.RejectInvalidJSON},
	{`{"sid":"$SID","id":"a","type":`, schema.RejectInvalidJSON},
	{`{"sid":"$SID","id":"a","type":"t",}`, schema.RejectInvalidJSON},
	{`{"sid":"$SID","id":"a","type":"t"} {}`, schema.RejectInvalidJSON},
	{"{\"id\":\"\xff\",\"type\":\"t\",\"sid\":\"$SID\"}", schema.RejectInvalidUTF8},
	{`[1]`, schema.RejectMissingID},
	{`null`, schema.RejectMissingID},
	{`{"id":"","type":"t"}`, schema.RejectMissingID},
	{`{"id":" \t","type":"t"}`, schema.RejectMissingID},
	{`{"sid":"$SID","type":"t"}`, schema.RejectMissingID},
	{`{"sid":"$SID","id":{"a":1},"type":"t"}`, schema.RejectMissingID},
	{`{"sid":"$SID","id":true,"type":"t"}`, schema.RejectMissingID},
	{`{"id":"a","type":"t","k":` + nested(rawjson.MaxDepth) + `,"sid":"$SID"}`, schema.RejectTooDeep},
	{`{"sid":"$SID","id":"a","type":"t","k":` + nested(200_000) + `}`, schema.RejectTooDeep},
	{`{"id":"a","type":"t","k":"` + strings.Repeat("k", 2<<20) + `","sid":"$SID"}`, schema.RejectTooLarge},
	{`{"sid":"$SID","id":"a","type":"t","data":{"text":"` + strings.Repeat("t", 600<<10) + `"}}`, schema.RejectTooLarge},
}

func init() {
	for _, typ := range []string{
		`null`, `{}`, `""`, `"*"`, `"a.>"`, `"a b"`, `"a\r\nb"`, `"a\u0000"`, `"a\u00a0b"`, `"\ud800"`, `".a"`, `"a."`, `"a..b"`,
		`"feedgate.gap"`, `"main._.feedgate.gap"`, `"` + strings.Repeat("t", 5000) + `"`,
	} {
		Bad = append(Bad, BadFrame{`{"sid":"$SID","id":"a","type":` + typ + `}`, schema.RejectUnsafeType})
	}
}
