package publish

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/internal/checkpoint"
	"github.com/feedgate/feedgate/schema"
)

// bucketLosses are the ways in which a checkpoint can go.
var bucketLosses = map[string]func(*testing.T, jetstream.JetStream){
	"bucket deleted": func(t *testing.T, js jetstream.JetStream) { must(t, js.DeleteKeyValue(t.Context(), cursorBucket)) },
	"bucket purged": func(t *testing.T, js jetstream.JetStream) {
		s, err := js.Stream(t.Context(), "KV_"+cursorBucket)
		must(t, err)
		must(t, s.Purge(t.Context()))
	},
	"key deleted": func(t *testing.T, js jetstream.JetStream) {
		kv, err := js.KeyValue(t.Context(), cursorBucket)
		must(t, err)
		must(t, kv.Delete(t.Context(), "a"))
	},
}

func TestRunningGatewaySavesALostCheckpointAgain(t *testing.T) {
	t.Parallel()
	for name, lose := range bucketLosses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.Start(t)
			b := open(t, Config{URL: s.URL})
			st := b.Store(monitor("a"))
			err := try(t.Context(), st, func(ctx context.Context, c *counter) error {
				must(t, errors.Join(c.add(15), c.save(), c.add(20), c.save(), c.add(2)))
				must(t, streamX(t, s.JS).Purge(t.Context(), jetstream.WithPurgeKeep(2)))
				lose(t, s.JS)
				natstest.Eventually(t, "the audit notices", func() bool {
					b.streams[schema.KindX].audit(t.Context())
					return ctx.Err() != nil
				})
				return nil
			})
			if !errors.Is(err, checkpoint.ErrGone) {
				t.Errorf("the session ended with %v", err)
			}
			must(t, try(t.Context(), st, func(context.Context, *counter) error { return nil }))
			st.Release()

			once(t, open(t, Config{URL: s.URL}), "a", func(c *counter) { must(t, c.add(3)) })
			wantStored(t, b, "a", count(36, 40))
		})
	}
}

func TestPowerCutUnderARunningGatewayLosesNothing(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	st := b.Store(monitor("a"))
	defer st.Release()
	addUpTo := func(last int) {
		natstest.Eventually(t, "a session works", func() bool { // the first may hear late of a restart
			return try(t.Context(), st, func(_ context.Context, c *counter) error { return errors.Join(c.add(last-c.at), c.save()) }) == nil
		})
	}
	addUpTo(5)
	loseTail, loseCheckpoints := backUp(t, s, b), backUpStream(t, s, b, "KV_"+cursorBucket)
	addUpTo(20)
	loseTail()
	loseCheckpoints()
	addUpTo(22)
	wantStored(t, b, "a", count(1, 22))
}

func TestStandbyDropsItsCopyOfTheCheckpoint(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	former := b.Store(monitor("a"))
	defer former.Release()
	must(t, try(t.Context(), former, func(_ context.Context, c *counter) error { return errors.Join(c.add(5), c.save()) }))
	former.Release()
	once(t, b, "a", func(c *counter) {
		must(t, errors.Join(c.add(10), c.save()))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := try(ctx, former, func(context.Context, *counter) error { return nil }); err == nil {
			t.Fatal("the source has two owners")
		}
	})
	must(t, errors.Join(streamX(t, s.JS).Purge(t.Context()), s.JS.DeleteKeyValue(t.Context(), cursorBucket)))
	must(t, try(t.Context(), former, func(context.Context, *counter) error { return nil }))
	wantStored(t, b, "a", gap)
}

func TestStartWithLostStateAnnouncesIt(t *testing.T) {
	t.Parallel()
	for name, lose := range bucketLosses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.Start(t)
			once(t, open(t, Config{URL: s.URL}), "a", func(c *counter) { must(t, errors.Join(c.add(15), c.save())) })
			must(t, streamX(t, s.JS).Purge(t.Context()))
			lose(t, s.JS)

			b := open(t, Config{URL: s.URL})
			once(t, b, "a", func(*counter) {})
			once(t, b, "a", func(*counter) {})
			wantStored(t, b, "a", gap)
			msg, err := streamX(t, s.JS).GetMsg(t.Context(), 16)
			must(t, err)
			if !strings.Contains(string(msg.Data), `"reason":"state_lost"`) {
				t.Errorf("the gap is %s", msg.Data)
			}
		})
	}
}

func TestNewSourceReadsOnlyTheEndOfALargeStream(t *testing.T) {
	t.Parallel()
	const records = 40_000
	s := natstest.Start(t)
	once(t, open(t, Config{URL: s.URL}), "old", func(c *counter) { must(t, errors.Join(c.add(records), c.save())) })
	must(t, streamX(t, s.JS).Purge(t.Context(), jetstream.WithPurgeSequence(10)))

	b := open(t, Config{URL: s.URL})
	once(t, b, "new", func(c *counter) {
		if c.gaps != 0 {
			t.Error("a new source announced a gap")
		}
	})
	if read := connOf(t, b).NATS.Stats().InMsgs; read > records/3 {
		t.Errorf("it read %d messages", read)
	}
}

func TestSourceThatTheBucketForgotIsNotNew(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	once(t, b, "busy", func(c *counter) { must(t, c.save()) })
	restoreBucket := backUpStream(t, s, b, "KV_"+cursorBucket)
	once(t, b, "a", func(c *counter) { must(t, errors.Join(c.add(5), c.save())) })
	once(t, b, "busy", func(c *counter) { must(t, c.add(11_000)) })
	restoreBucket()

	b = open(t, Config{URL: s.URL})
	once(t, b, "busy", func(c *counter) { must(t, c.save()) })
	once(t, b, "a", func(c *counter) { must(t, c.add(1)) })
	wantStored(t, b, "a", count(1, 6))
}

func TestRebuildRefillsAStreamFromAnOlderBackup(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	once(t, b, "a", func(c *counter) { must(t, c.add(5)) })
	restore := backUp(t, s, b)
	once(t, b, "a", func(c *counter) { must(t, errors.Join(c.add(15), c.save())) })
	restore()
	must(t, b.Rebuild(t.Context(), monitor("a")))
	once(t, b, "a", func(c *counter) { must(t, c.add(22-c.at)) })
	wantStored(t, b, "a", count(1, 22))
}

func TestResetDeletesTheParts(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	for _, name := range []string{"a", "ab"} {
		once(t, b, name, func(c *counter) { must(t, errors.Join(c.add(5), c.save(), c.add(10), c.save())) })
	}
	must(t, b.Reset(t.Context(), monitor("a")))
	kv, err := s.JS.KeyValue(t.Context(), cursorBucket)
	must(t, err)
	keys, err := kv.Keys(t.Context())
	must(t, err)
	if got, want := fmt.Sprint(keys), "[a ab ab.part.0.0 ab.part.0.1 ab.part.1.0]"; got != want {
		t.Errorf("the keys are %s, want %s", got, want)
	}
}

func TestManyRecoveriesReadAtMostTwiceTheStream(t *testing.T) {
	t.Parallel()
	const sources, perSource = 30, 200
	s := natstest.StartWith(t, "jetstream {limits {max_request_batch: 100}}")
	b := open(t, Config{URL: s.URL})
	// forAll runs a session of every source, some of them well after others.
	forAll := func(use func(i int, c *counter) error) {
		var group errgroup.Group
		group.SetLimit(sources / 3)
		for i := range sources {
			st := b.Store(monitor(fmt.Sprint("s", i)))
			group.Go(func() error {
				defer st.Release()
				return try(t.Context(), st, func(_ context.Context, c *counter) error { return use(i, c) })
			})
		}
		must(t, group.Wait())
	}
	forAll(func(_ int, c *counter) error { return c.save() })
	forAll(func(i int, c *counter) error {
		for step := []int{2, 50, 200}[i%3]; c.at < perSource; c.at += step {
			records := numbers(c.at+1, step)
			for i := range records {
				records[i].Body = append(records[i].Body, strings.Repeat(" ", 1000)...)
			}
			if err := c.log.Append(records, nil); err != nil {
				return err
			}
		}
		return nil
	})

	b = open(t, Config{URL: s.URL})
	forAll(func(i int, c *counter) error {
		if c.at != perSource {
			return fmt.Errorf("source %d recovered to %d", i, c.at)
		}
		return nil
	})
	read, size := connOf(t, b).NATS.Stats().InBytes, streamX(t, s.JS).CachedInfo().State.Bytes
	t.Logf("read %d bytes of a stream of %d", read, size)
	if read > 2*size {
		t.Error("that is more than twice the stream")
	}
}

func TestIndexIsDroppedWithALostTail(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	for _, name := range []string{"a", "b"} {
		once(t, b, name, func(c *counter) { must(t, c.save()) })
	}
	loseTail := backUp(t, s, b)
	once(t, b, "b", func(c *counter) { must(t, c.add(10)) })
	once(t, b, "b", func(*counter) {}) // indexes the sequences 1 to 10 as b's
	loseTail()
	once(t, b, "a", func(c *counter) { must(t, c.add(10)) })
	once(t, b, "a", func(c *counter) { must(t, c.add(1)) })
	wantStored(t, b, "a", count(1, 11))
}

func TestASourceAddedAfterALostBucket(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	before := open(t, Config{URL: s.URL})
	for _, name := range []string{"a", "b", "returning"} {
		once(t, before, name, func(c *counter) { must(t, errors.Join(c.add(5), c.save())) })
	}
	must(t, streamX(t, s.JS).Purge(t.Context(), jetstream.WithPurgeKeep(5)))
	must(t, s.JS.DeleteKeyValue(t.Context(), cursorBucket))

	b := open(t, Config{URL: s.URL})
	const since = 40_000
	for _, st := range []ingest.Store{b.Store(monitor("a")), b.Store(monitor("b"))} {
		must(t, try(t.Context(), st, func(_ context.Context, c *counter) error {
			c.at = 5 // the broker would take the first five for duplicates
			return c.add(since / 2)
		}))
		st.Release()
	}
	received := connOf(t, b).NATS.Stats().InMsgs
	once(t, b, "new", func(*counter) {})
	if read := connOf(t, b).NATS.Stats().InMsgs - received; read > since/2 {
		t.Errorf("the new source read %d messages", read)
	}
	once(t, b, "returning", func(*counter) {})
	wantStored(t, b, "new")
	wantStored(t, b, "b", gap, count(6, 5+since/2))
	wantStored(t, b, "returning", count(1, 5), gap)
}
