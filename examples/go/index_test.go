package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/feedgate/feedgate/schema"
)

func TestIndexEndsUpWithWhatTheUpstreamsShow(t *testing.T) {
	const (
		feed  = `"source":"/x/main","type":"x.tweet.create"`
		forum = `"source":"/discourse/meta","type":"discourse.post"`
	)
	ix := index{dir: t.TempDir()}
	for _, step := range [][2]string{
		{feed, `"op":"create","post_id":"1","text":"kept","author":{"id":"7","name":"Ann"},"media":[{"url":"a"}]`},
		{feed, `"op":"update","post_id":"1","author":{"id":"7"},"media":[]`},
		{feed, `"op":"create","text":"no post"`},
		{feed, `"op":"create","post_id":"../2","text":"deleted"`},
		{feed, `"op":"delete","post_id":"../2"`},
		{feed, `"op":"update","post_id":"../2","text":"late"`},
		{forum, `"op":"create","post_id":"1","text":"old","media":[{"url":"a"}]`},
		{forum, `"op":"update","post_id":"1","text":"replaced"`},
		{forum, `"op":"delete","post_id":"2"`},
		{forum, `"op":"update","post_id":"2","text":"restored"`},
		{forum, `"op":"create","post_id":"3","text":"removed"`},
		{forum, `"op":"delete","post_id":"3"`},
	} {
		record, err := schema.Decode(fmt.Appendf(nil, `{"id":"any",%s,"data":{%s}}`, step[0], step[1]))
		if err != nil {
			t.Fatal(err)
		}
		for range 2 { // delivery is at least once
			if err := ix.apply(record); err != nil {
				t.Fatal(err)
			}
		}
	}

	paths, err := filepath.Glob(filepath.Join(ix.dir, "*.json"))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, path := range paths {
		var r row
		text, err := os.ReadFile(path)
		if err != nil || json.Unmarshal(text, &r) != nil {
			t.Fatalf("the row is %s, %v", text, err)
		}
		got = append(got, string(slices.Concat(r["text"], r["author"], r["media"])))
	}
	slices.Sort(got)
	if want := []string{`"kept"{"id":"7"}[]`, `"replaced"`, `"restored"`}; !slices.Equal(got, want) {
		t.Errorf("the rows are %q, want %q", got, want)
	}
}
