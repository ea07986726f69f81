package schema_test

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/feedgate/feedgate/schema"
)

// NATS leaves a header value alone if it is printable ASCII with no space.
var safeHeader = regexp.MustCompile(`^[!-~]{1,300}$`)

func TestOddIDsGetDistinctMsgIDs(t *testing.T) {
	long := strings.Repeat("a", 5000)
	hashed := strings.TrimPrefix(schema.MsgID("/x/a", long), "/x/a/")
	seen := map[string]string{}
	for _, source := range []string{"/x/a", "/x/ab", "/discourse/a"} {
		for _, id := range []string{
			"", " ", "1", " 1", "1 ", "1\n", "1\t", "1%20", "1+", "b1", "b/1", "/1", "a b", "a\nb", "a\r\nb", "a%0Ab",
			"\u00e9", "e\u0301", "\xff", "\ufffd", "\x00", long, long + "b", long[:256], long[:257], hashed,
		} {
			msgID := schema.MsgID(source, id)
			if other, taken := seen[msgID]; taken || !safeHeader.MatchString(msgID) {
				t.Errorf("%s %.20q has the message id %q, which is unsafe or also that of %.30q", source, id, msgID, other)
			}
			seen[msgID] = source + " " + id
		}
	}
}

// What can be turned back into the id cannot collide.
func TestMsgIDIsReversibleOrHashed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "id")), rapid.IntRange(1, 50).Draw(t, "times"))
		msgID := schema.MsgID("/x/main", id)
		rest, ok := strings.CutPrefix(msgID, "/x/main/")
		if !ok || !safeHeader.MatchString(msgID) {
			t.Fatalf("unsafe message id %q", msgID)
		}
		if strings.HasPrefix(rest, "#") {
			if len(rest) != 65 || schema.MsgID("/x/main", id+"a") == msgID {
				t.Fatalf("%q is not a hash of the whole id", msgID)
			}
		} else if back, err := url.PathUnescape(rest); err != nil || back != id {
			t.Fatalf("%q turns back into %q, %v", msgID, back, err)
		}
	})
}

func TestEscapeIDQuotesOnlyWhatCloudEventsForbids(t *testing.T) {
	for id, want := range map[string]string{
		"ev42": "ev42", "a%0Ab": "a%0Ab", `a\nb`: `a\nb`, "é 茶": "é 茶",
		"a\nb": `"a\nb"`, `"a\nb"`: `"\"a\\nb\""`, "\x00": `"\x00"`, "a\u0085": `"a\u0085"`, "a\uffff": `"a\uffff"`,
	} {
		if got := schema.EscapeID(id); got != want {
			t.Errorf("EscapeID(%q) = %s, want %s", id, got, want)
		}
	}
}
