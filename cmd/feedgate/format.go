package main

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/schema"
)

// appendJSONLine appends the record without the line breaks that its original may have.
func appendJSONLine(dst []byte, m inspect.Message) ([]byte, error) {
	record := jsontext.Value(m.Body)
	if err := record.Compact(); err != nil {
		return dst, err
	}
	return append(terminal.AppendEscaped(dst, record), '\n'), nil
}

// summary is the little of any record that a line shows. Unlike
// [schema.Decode], reading it takes one pass and skips the original.
type summary struct {
	Source  string `json:"source"`
	Type    string `json:"type"`
	Subject string `json:"subject"`
	Data    struct {
		Op       schema.Op      `json:"op"`
		Author   schema.Account `json:"author"`
		Target   schema.Account `json:"target"`
		Topic    schema.Topic   `json:"topic"`
		Text     string         `json:"text"`
		Backfill bool           `json:"backfill"`

		Reason string `json:"reason"`
		Detail string `json:"detail"`
		After  string `json:"after"`
		Before string `json:"before"`
	} `json:"data"`
}

// A summarizer writes records as lines for people. Its columns widen as
// longer values come, since the records to come are unknown.
type summarizer struct {
	widths [3]int
	// head holds the present record without its original.
	head []byte
}

func newSummarizer() *summarizer {
	return &summarizer{widths: [...]int{10, len(schema.TypePostRestored), 7}}
}

func (s *summarizer) appendLine(dst []byte, m inspect.Message) ([]byte, error) {
	var r summary
	if err := json.Unmarshal(s.withoutOriginal(m.Body), &r, rawjson.Lenient); err != nil {
		return dst, err
	}
	if r.Source == "" || r.Type == "" {
		return dst, errors.New("no source or no type")
	}
	dst = m.Stored.Local().AppendFormat(dst, time.DateTime)
	for i, cell := range [...]string{path.Base(r.Source), r.Type, cmp.Or(r.Subject, "-")} {
		dst = append(dst, "  "...)
		start := len(dst)
		dst = terminal.AppendLine(dst, cell, 40)
		s.widths[i] = max(s.widths[i], len(dst)-start)
		for len(dst) < start+s.widths[i] {
			dst = append(dst, ' ')
		}
	}
	dst = append(dst, "  "...)
	dst = terminal.AppendLine(dst, r.gist(), 80)
	return append(dst, '\n'), nil
}

// withoutOriginal cuts off the bulk of a record, which a line does not show. The
// original is the last member of data, and no string can hold the bare quotes of its key.
func (s *summarizer) withoutOriginal(body []byte) []byte {
	head, _, found := bytes.Cut(body, []byte(`,"original":`))
	if !found {
		return body
	}
	s.head = append(s.head[:0], head...)
	s.head = append(s.head, "}}"...)
	return s.head
}

func (r *summary) gist() string {
	d := &r.Data
	words := make([]string, 0, 8)
	add := func(before, text, after string) {
		if text != "" {
			words = append(words, before+text+after)
		}
	}
	if d.Backfill {
		words = append(words, "(backfill)")
	}
	if d.Op == schema.OpUpdate && !strings.HasPrefix(r.Type, schema.TypePost) { // a post's type says so
		words = append(words, "(update)")
	}
	add("@", cmp.Or(d.Author.Handle, d.Target.Handle), "")
	add("[", terminal.Line(d.Topic.Title, 40), "]")
	add("", d.Text, "")
	add("", d.Reason, "")
	add("(", d.Detail, ")")
	add("after ", d.After, "")
	add("before ", d.Before, "")
	return strings.Join(words, " ")
}
