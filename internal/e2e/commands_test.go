//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/schema"
)

// startStandby starts a second replica, and waits until it stands by for every source.
func startStandby(t *testing.T, c config) *gateway {
	standby := startGateway(t, c)
	eventually(t, "the second replica stands by", func() bool { return strings.Count(standby.output(), "standing by") >= len(c.sources) })
	return standby
}

func (g *gateway) wantResult(want ingest.Result, args ...string) {
	g.t.Helper()
	var got ingest.Result
	must(g.t, json.Unmarshal(g.mustTool(append(args, "--json")...), &got))
	if got != want {
		g.t.Fatalf("%v: got %+v, want %+v", args, got, want)
	}
}

func TestRetryFollowsAFailoverAndASwitchOfLayouts(t *testing.T) {
	t.Parallel()
	const frames = 1000
	b := newBroker(t)
	f := newFeed(t, "feed", xtest.Options{CreatesOnly: true}, "fields: {id: wrong}")
	c := b.config(f)
	owner := startGateway(t, c)
	must(t, f.WaitConnected(t.Context()))
	f.Publish(frames)
	last := f.Log()[frames-1].SID
	eventually(t, "all frames are rejected", func() bool { return b.checkpoint(&f.upstream).Position == last })
	owner.wantResult(ingest.Result{Rejected: frames}, "rejected", "retry", "feed")

	f.keys = nil
	c.nats = append(c.nats, "subjects: keyed")
	standby := startStandby(t, c)
	owner.kill()
	standby.wantResult(ingest.Result{Stored: frames}, "rejected", "retry", "feed") // sent while the dead owner has the lease
	standby.wantResult(ingest.Result{Unchanged: frames}, "rejected", "retry", "feed", "--since", "1h")
	standby.stop()

	recovered := b.records(&f.upstream)[frames:]
	f.checkRecords(t, recovered, func(int) bool { return true })
	for _, msg := range recovered {
		if want := "x.feed." + decode[*schema.XEvent](t, msg).Data.Target.ID + ".tweet.create"; msg.Subject != want {
			t.Fatalf("got the subject %s, want %s", msg.Subject, want)
		}
	}
	if got := b.checkpoint(&f.upstream).Position; got != last {
		t.Errorf("the position moved from %s to %s", last, got)
	}
	if listed := strings.Count(string(standby.mustTool("rejected", "list", "--json")), "\n"); listed != frames {
		t.Errorf("%d rejected records are listed, want %d", listed, frames)
	}
}

func TestEraseAFeedsAuthorUnderLoadAndKills(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	f := newFeed(t, "feed", xtest.Options{CreatesOnly: true})
	c := b.config(f)
	c.nats = append(c.nats, "subjects: keyed")
	owner := startGateway(t, c)
	f.begin(b)
	standby := startStandby(t, c)
	f.Publish(400)
	f.await(b)
	before := b.records(&f.upstream)
	author := decode[*schema.XEvent](t, before[len(before)-1]).Data.Author.ID // so the checkpoint's record goes too
	isOthers := func(index int) bool { return !strings.Contains(string(f.Frame(index)), `"author":{"id":"`+author+`"`) }

	stopLoad := every(t, 10*time.Millisecond, func() { f.Publish(1) })
	interrupted := launch.Run(t, standby.command("erase", "feed", "--author", author, "--yes"))
	eventually(t, "the first record is deleted", func() bool {
		state := b.stream("X").CachedInfo().State
		return state.Msgs < state.LastSeq
	})
	interrupted.Kill()
	owner.kill()
	standby.mustTool("erase", "feed", "--author", author, "--yes")
	stopLoad()
	for f.Publish(20); !isOthers(f.Len() - 1); {
		f.Publish(1)
	}
	f.await(b)

	var notified []string
	kept := slices.DeleteFunc(b.records(&f.upstream), func(msg *jetstream.RawStreamMsg) bool {
		isNotice := msg.Subject == "x.feed."+author+".tweet.delete"
		if isNotice {
			validate(t, []*jetstream.RawStreamMsg{msg})
			notified = append(notified, decode[*schema.XEvent](t, msg).Data.PostID)
		}
		return isNotice
	})
	f.checkRecords(t, kept, isOthers) // so there is no gap either
	for _, msg := range before {
		post := decode[*schema.XEvent](t, msg).Data
		if post.Author.ID == author && !slices.Contains(notified, post.PostID) {
			t.Errorf("post %s has no delete record", post.PostID)
		}
	}
	slices.Sort(notified)
	if len(slices.Compact(slices.Clone(notified))) != len(notified) {
		t.Errorf("a post has two delete records: %v", notified)
	}
}

func TestRefetchAndEraseOnAForum(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	f := newForum(t, "forum", discoursetest.Options{}, "backfill: true")
	c := b.config(f)
	c.nats = append(c.nats, "subjects: keyed")
	owner := startGateway(t, c)
	backfilled := func(g *gateway) func() bool {
		return func() bool {
			progress := g.status(f).Backfill
			return progress.Total > 0 && progress.Done >= progress.Total
		}
	}
	eventually(t, "the backfill ends", backfilled(owner))
	standby := startStandby(t, c)
	history := f.Visible(false)
	target := history[0]
	id, author := strconv.FormatInt(target.ID, 10), strconv.Itoa(target.UserID)

	f.EditQuietly(target.ID)
	standby.wantResult(ingest.Result{Stored: 1}, "refetch", "forum", id)
	standby.wantResult(ingest.Result{Unchanged: 1}, "refetch", "forum", id)

	standby.mustTool("erase", "forum", "--author", author, "--yes")
	owner.kill()
	f.EditQuietly(target.ID)
	if output, err := standby.command("refetch", "forum", id).CombinedOutput(); err == nil || !strings.Contains(string(output), "was erased") {
		t.Errorf("a refetch of the erased post gave %v: %s", err, output)
	}
	standby.stop()
	standby.mustTool("cursor", "reset", "forum")
	time.Sleep(duplicateWindow) // the broker would drop the second backfill's records as repeats
	standby.start()
	eventually(t, "the second backfill ends", backfilled(standby))

	var want, got []string
	for _, p := range history {
		subject := fmt.Sprintf("discourse.forum.%d.post", p.Category)
		if p.UserID == target.UserID {
			want = append(want, fmt.Sprintf("%s.removed %d:erase", subject, p.ID))
		} else {
			created := fmt.Sprintf("%s %d:create", subject, p.ID)
			want = append(want, created, created)
		}
	}
	for _, msg := range b.records(&f.upstream) {
		got = append(got, msg.Subject+" "+strings.TrimPrefix(idOf(msg), f.msgID("")))
	}
	slices.Sort(want)
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the stream has\n%q, want\n%q", got, want)
	}
}
