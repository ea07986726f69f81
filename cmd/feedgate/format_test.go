package main

import (
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/schema"
)

// The summary relies on the order in which schema writes a record's members.
func TestTailLineShowsWhatComesBeforeTheOriginal(t *testing.T) {
	post := schema.Post{Source: "/discourse/meta", ID: "7:create", Type: schema.TypePost, Subject: "7"}
	post.Data.Text = `a ,"original": b`
	post.Data.Topic = schema.Topic{ID: "1", Title: "Title"}
	post.Data.Author.Handle = "ada"
	post.Data.Backfill = true
	post.Data.Original = []byte(`{"text":"\ud83d","text":1,"original":{}}`)
	line, err := newSummarizer().appendLine(nil, inspect.Message{Body: post.AppendJSON(nil)})
	if err != nil {
		t.Fatal(err)
	}
	contains(t, string(line), `meta discourse.post 7 (backfill) @ada [Title] a ,"original": b`)
}

func BenchmarkTailLine(b *testing.B) {
	feed := xtest.New(xtest.Options{Seed: 1, FrameSize: 1000})
	feed.Publish(1)
	record := schema.XEvent{Source: "/x/main", ID: "ev1:create", Type: "x.tweet.create", Subject: "ev1"}
	record.Data.Text = strings.Repeat("a few words ", 20)
	record.Data.Author.Handle = "ada"
	record.Data.Original = feed.Frame(0)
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
