package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/publish"
)

// answering runs a command with this input, and returns all that it printed.
func (s shell) answering(input string, wantCode int, args ...string) string {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	code := run(s.t.Context(), args, process{stdin: strings.NewReader(input), stdout: &stdout, stderr: &stderr, lookupEnv: s.lookupEnv})
	if code != wantCode {
		s.t.Fatalf("%v exited with %d, want %d: %s", args, code, wantCode, &stderr)
	}
	return stderr.String() + stdout.String()
}

func TestEraseAsksFirstAndNeedsNoGateway(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	gateway := s.gateway()
	for _, post := range []string{"1", "2"} {
		s.publishRaw(`{"sid":"SID","id":"e` + post + `","type":"tweet.create","data":{"id":"` + post + `","text":"forget me","author":{"id":"7"}}}`)
	}
	s.stored("x.>", 2)

	got := decode[eraseReport](t, s.ok("erase", "main", "--author", "7", "--dry-run", "--json"))
	if want := (eraseReport{"main", true, publish.EraseCounts{Posts: 2, Records: 2, Notices: 2}}); got != want {
		t.Errorf("the dry run gave %+v, want %+v", got, want)
	}
	for _, answer := range []string{"", "\n", "no\n"} {
		contains(t, s.answering(answer, exitFailure, "erase", "main", "--author", "7"), "2 records of 2 posts", "nothing was erased")
	}
	contains(t, s.answering("y\n", 0, "erase", "main", "--post", "1"), `Erased post "1" of main: 1 record of 1 post`)

	gateway.stop()
	contains(t, s.ok("erase", "main", "--author", "7", "--yes"), "1 record of 1 post")
	if left := s.stored("x.>", 0); len(left) != 2 || left[0].ID != "1:erase" || left[1].ID != "2:erase" {
		t.Errorf("the stream has %+v, want two delete records", left)
	}
}

func TestCommandsThatCannotBeCarriedOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	gateway := s.gateway()
	contains(t, s.fails("refetch", "main", "1"), "main is a source of kind x")
	contains(t, s.fails("rejected", "retry", "meta"), "meta is a source of kind discourse")
	contains(t, s.fails("erase", "nobody", "--post", "1"), `no source is named "nobody"`)
	contains(t, s.fails("erase", "meta", "--author", "ada", "--yes"), "no forum's id")
	contains(t, s.answering("", 0, "erase", "main", "--author", "ada", "--yes"), `No stored record matches author "ada"`)
	contains(t, s.answering("", exitUsage, "refetch", "meta", "0"), "no post id")
	contains(t, s.answering("", exitUsage, "erase", "meta", "--author", ""), "--post ID or --author ID")
	contains(t, s.answering("", exitUsage, "erase", "meta", "--author", "1", "--post", "1"), "together")
	gateway.stop()
	contains(t, s.fails("refetch", "meta", "1"), "no gateway runs meta")
}

func TestEraseCoversRepostsAndProfileEvents(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.gateway()
	publishAboutSeven := func(n string) {
		s.publishRaw(`{"sid":"SID","id":"r` + n + `","type":"tweet.create","data":{"id":"` + n + `","author":{"id":"8"},` +
			`"refs":[{"kind":"repost","post_id":"99","author":{"id":"7"},"text":"forget me"}]}}`)
		s.publishRaw(`{"sid":"SID","id":"p` + n + `","type":"profile.bio","target":{"id":"7"},"data":{"text":"forget me"}}`)
	}
	publishAboutSeven("1")
	s.stored("x.>", 2)
	contains(t, s.ok("erase", "main", "--author", "7", "--yes"), "2 records of 1 post")

	publishAboutSeven("2")
	s.publishRaw(`{"sid":"SID","id":"last","type":"tweet.create","data":{"id":"3","author":{"id":"8"}}}`)
	if left := s.stored("x.>", 2); len(left) != 2 || left[0].ID != "1:erase" || left[1].ID != "last:create" {
		t.Errorf("the stream has %+v, want the repost's delete record and the last post", left)
	}
}
