package publish

import (
	"bytes"
	"context"
	"sync"
	"testing"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/natstest"
)

// updateBy makes a later record of post 2, whose first one the stream does not have.
func updateBy(author string) ingest.Record {
	r := postBy(feedA, 2, author, "", 0)
	r.Body = bytes.Replace(r.Body, []byte(`"op":"create"`), []byte(`"op":"update"`), 1)
	return r
}

func TestAMissedPostGetsOneNoticeAcrossACrash(t *testing.T) {
	t.Parallel()
	// A small limit on messages makes the owner's write to one of these fail.
	for name, refusing := range map[string]string{"before the notice": "X", "before the list": "KV_" + cursorBucket} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.Start(t)
			b := open(t, Config{URL: s.URL})
			writeAs(t, b, feedA, func(log ingest.Log) { appendAndSave(t, log, postBy(feedA, 1, "8", "", 0)) })
			eraseAuthor(t, b, feedA, "7")
			limitMessages := func(size int32) {
				target, err := s.JS.Stream(t.Context(), refusing)
				must(t, err)
				config := target.CachedInfo().Config
				config.MaxMsgSize = size
				_, err = s.JS.UpdateStream(t.Context(), config)
				must(t, err)
			}

			st := b.Store(monitor("a"))
			err := st.Session(t.Context(), func(_ context.Context, log ingest.Log) error {
				must(t, log.Recover(ignoredState{}))
				limitMessages(1)
				return log.Append([]ingest.Record{updateBy("7")}, nil)
			})
			wantError(t, err, "exceeds maximum")
			st.Release()
			limitMessages(-1)

			writeAs(t, b, feedA, func(log ingest.Log) {
				erased := log.Limits().Erased
				if listed, want := erased(updateBy("")), refusing != "X"; listed != want {
					t.Errorf("after the recovery, listed is %t", listed)
				}
				appendAndSave(t, log, updateBy("7"))
				if !erased(updateBy("")) {
					t.Error("the log does not know that it dropped the post")
				}
			})
			writeAs(t, b, feedA, func(log ingest.Log) { appendAndSave(t, log, updateBy("")) })
			wantIDs(t, b, "x.>", "1", "2:erase")
		})
	}
}

type stoppingSource struct{ ingest.Source }

func (stoppingSource) Run(context.Context, ingest.Log) error { return ingest.Stopf("ask a person") }

func TestErasingAStoppedSource(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	writeAs(t, b, feedA, func(log ingest.Log) {
		appendAndSave(t, log, postBy(feedA, 1, "7", "", 0), postBy(feedA, 2, "8", "", 0))
	})
	kv, err := s.JS.KeyValue(t.Context(), cursorBucket)
	must(t, err)
	checkpoint, err := kv.Get(t.Context(), "a")
	must(t, err)

	m := monitor("a")
	st := b.Store(m)
	defer st.Release()
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running.Go(func() { ingest.Supervise(ctx, stoppingSource{}, st, m) })
	natstest.Eventually(t, "tools see the stop", func() bool {
		sources, err := b.Inspect().Sources(t.Context())
		return err == nil && sources[0].State == status.Stopped
	})

	_, err = kv.PutString(t.Context(), "a", "{")
	must(t, err)
	e := findErasure(t, b, feedA, EraseTarget{AuthorID: "7"}, func(EraseProgress) {})
	wantError(t, e.Run(t.Context()), "feedgate cursor reset a")

	_, err = kv.Put(t.Context(), "a", checkpoint.Value())
	must(t, err)
	eraseAuthor(t, b, feedA, "7")
	wantIDs(t, b, "x.>", "2", "1:erase")
	if got := m.Status(); got.State != status.Stopped || got.Position != "2" {
		t.Errorf("the source is %s at %q, want it stopped at 2", got.State, got.Position)
	}
}
