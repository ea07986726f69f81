//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/schema"
	"github.com/feedgate/feedgate/schema/schematest"
)

// A verdict lists the ids by which a stream differs from a simulator's log.
type verdict struct{ lost, twice, outOfOrder, unknown []string }

func compare(want, got []string) (v verdict) {
	place, seen, furthest := map[string]int{}, map[string]bool{}, 0
	for i, id := range want {
		place[id] = i
	}
	for _, id := range got {
		switch i, known := place[id]; {
		case !known:
			v.unknown = append(v.unknown, id)
		case seen[id]:
			v.twice = append(v.twice, id)
		case i < furthest:
			v.outOfOrder = append(v.outOfOrder, id)
		default:
			furthest = i
		}
		seen[id] = true
	}
	v.lost = slices.DeleteFunc(slices.Clone(want), func(id string) bool { return seen[id] })
	return v
}

func (v verdict) String() string {
	count := func(ids []string, what string) string {
		if len(ids) > 0 {
			what += " from " + ids[0]
		}
		return fmt.Sprintf("%d %s", len(ids), what)
	}
	return count(v.lost, "lost") + ", " + count(v.twice, "twice") + ", " +
		count(v.outOfOrder, "out of order") + ", " + count(v.unknown, "unknown")
}

func TestOracleSeesEachKindOfDifference(t *testing.T) {
	got := compare([]string{"a", "b", "c", "d"}, []string{"a", "c", "a", "b", "gap"}).String()
	if want := "1 lost from d, 1 twice from a, 1 out of order from b, 1 unknown from gap"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func wantSame(t *testing.T, what string, want, got []string) {
	t.Helper()
	if t.Logf("%s: %d records: %s", what, len(got), compare(want, got)); !slices.Equal(want, got) {
		t.Fatalf("%s: the stream differs from the simulator's log", what)
	}
}

// validate holds records to the contract. That is slow, so a quick run takes
// an even sample of a long stream.
func validate(t *testing.T, records []*jetstream.RawStreamMsg) {
	t.Helper()
	step := 1 + len(records)/500
	if *faultCount > 0 {
		step = 1
	}
	for i := 0; i < len(records); i += step {
		must(t, schematest.Validate(records[i].Data))
		e := decode[schema.Record](t, records[i]).Attributes()
		msg := records[i]
		if schema.TypeOfSubject(msg.Subject, path.Base(e.Source)) != e.Type || idOf(msg) != schema.MsgID(e.Source, e.ID) || msg.Header.Get("Content-Type") != schema.ContentType {
			t.Fatalf("the subject %s and the headers %v do not fit %+v", msg.Subject, msg.Header, e)
		}
	}
}

func decode[T schema.Record](t *testing.T, msg *jetstream.RawStreamMsg) T {
	t.Helper()
	record, err := schema.Decode(msg.Data)
	must(t, err)
	typed, ok := record.(T)
	if !ok {
		t.Fatalf("record %d is no %T: %.500s", msg.Sequence, typed, msg.Data)
	}
	return typed
}

func (f *feed) await(b *broker) {
	b.t.Helper()
	frame := f.Frame(f.Len() - 1)
	eventually(b.t, "the stream ends with the newest event of "+f.name, func() bool {
		msg := b.newest(&f.upstream)
		return msg != nil && bytes.Contains(msg.Data, frame)
	})
}

func (f *feed) check(b *broker) {
	b.t.Helper()
	f.checkRecords(b.t, b.records(&f.upstream), func(int) bool { return true })
}

// checkRecords wants exactly the log's entries that are due, each with its frame untouched.
func (f *feed) checkRecords(t *testing.T, records []*jetstream.RawStreamMsg, due func(index int) bool) {
	t.Helper()
	var want, got []string
	var entries []int
	for i, e := range f.Log() {
		if !e.Stale && due(i) {
			want, entries = append(want, f.msgID(e.RecordID())), append(entries, i)
		}
	}
	for _, msg := range records {
		got = append(got, idOf(msg))
	}
	wantSame(t, f.name, want, got)
	for i, msg := range records {
		if frame := f.Frame(entries[i]); !bytes.Contains(msg.Data, frame) {
			t.Fatalf("record %.500s lacks its frame %.500s", msg.Data, frame)
		}
	}
	validate(t, records)
}

func (f *forum) postID(id int64) string { return f.msgID(strconv.FormatInt(id, 10) + ":create") }

// await looks back from the stream's end, as edits and history may follow the post.
func (f *forum) await(b *broker) {
	b.t.Helper()
	id := f.LastID()
	eventually(b.t, fmt.Sprintf("the stream has post %d of %s", id, f.name), func() bool {
		s := b.stream(f.kind.Stream())
		for sequence := s.CachedInfo().State.LastSeq; sequence > 0; sequence-- {
			if msg := b.message(s, sequence); msg != nil && f.owns(msg) && msg.Subject == schema.TypePost {
				if post := decode[*schema.Post](b.t, msg); !post.Data.Backfill {
					return post.Subject == strconv.FormatInt(id, 10)
				}
			}
		}
		return false
	})
}

// check wants every visible post above the floor once, oldest first among the
// history and among the new ones, and each edit at most once after it.
func (f *forum) check(b *broker) {
	t := b.t
	t.Helper()
	type revision struct {
		post    string
		version int
	}
	texts, live := map[revision]string{}, map[int64]bool{}
	for _, e := range f.Log() {
		texts[revision{strconv.FormatInt(e.Post.ID, 10), e.Post.Version}], live[e.Post.ID] = e.Post.Raw, true
	}
	var wantHistory, wantLive, gotHistory, gotLive []string
	for _, p := range f.Visible(false) {
		texts[revision{strconv.FormatInt(p.ID, 10), p.Version}] = p.Raw
		if live[p.ID] {
			wantLive = append(wantLive, f.postID(p.ID))
		} else if p.ID > f.floor {
			wantHistory = append(wantHistory, f.postID(p.ID))
		}
	}

	records, versions := b.records(&f.upstream), map[string]int{}
	for _, msg := range records {
		p := decode[*schema.Post](t, msg)
		switch before := versions[p.Subject]; {
		case p.Data.Text != texts[revision{p.Subject, p.Data.Version}] || p.Data.First != (p.Type == schema.TypePost):
			t.Fatalf("the forum never had this: %.1000s", msg.Data)
		case p.Type == schema.TypePost && p.Data.Backfill:
			gotHistory = append(gotHistory, idOf(msg))
		case p.Type == schema.TypePost:
			gotLive = append(gotLive, idOf(msg))
		case p.Type != schema.TypePostEdited || before == 0 || p.Data.Version <= before:
			t.Fatalf("%s, %s of version %d, follows version %d", p.ID, p.Type, p.Data.Version, before)
		}
		versions[p.Subject] = p.Data.Version
	}
	wantSame(t, f.name, wantLive, gotLive)
	if len(wantHistory)+len(gotHistory) > 0 {
		wantSame(t, f.name+"'s history", wantHistory, gotHistory)
	}
	if edits := len(records) - len(gotLive) - len(gotHistory); edits > 0 {
		t.Logf("%s: %d edits, none twice", f.name, edits)
	}
	validate(t, records)
}
