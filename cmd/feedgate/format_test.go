package main

import (
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/schema"
)

func BenchmarkTailLine(b *testing.B) {
	feed := xtest.New(xtest.Options{Seed: 1, FrameSize: 1000})
	feed.Publish(1)
	record := schema.XEvent{Envelope: schema.Envelope{Source: "/x/main", ID: "ev1:create", Type: "x.tweet.create", Subject: "ev1"}}
	record.Data.Text, record.Data.Author.Handle, record.Data.Original = strings.Repeat("a few words ", 20), "ada", feed.Frame(0)
	m := inspect.Message{Stored: time.Now(), Body: record.AppendJSON(nil)}
	for name, format := range map[string]func([]byte, inspect.Message) ([]byte, error){"plain": newSummarizer().appendLine, "json": appendJSONLine} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(m.Body)))
			var line []byte
			for b.Loop() {
				var err error
				if line, err = format(line[:0], m); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
