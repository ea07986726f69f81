package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/internal/checkpoint"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/schema"
)

func TestRecoveryFromRandomCrashPoints(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		must(t, streamX(t, s.JS).Purge(t.Context()))
		runs++
		names := []string{fmt.Sprint("a", runs), fmt.Sprint("a", runs, "b")} // one starts with the other
		want := map[string]int{}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 1, 4).Draw(t, "sessions") {
			once(t, b, name, func(c *counter) {
				if c.at != want[name] || c.gaps != 0 {
					t.Fatalf("recovered to %d with %d gaps, want %d", c.at, c.gaps, want[name])
				}
				for _, n := range rapid.SliceOfN(rapid.IntRange(0, 40), 0, 3).Draw(t, "steps") {
					if n%4 == 0 {
						must(t, c.save())
					}
					must(t, c.add(n))
				}
				if want[name] = c.at; rapid.Bool().Draw(t, "crash between parts and checkpoint") {
					// A state that is not JSON fails the save after the parts are written.
					l := c.log.(*sourceLog)
					broken := ingest.Checkpoint{State: []byte("{"), Parts: map[int64][]byte{0: []byte("never committed")}}
					if l.checkpoints.Save(t.Context(), l.appender.Mark(), broken) == nil {
						t.Fatalf("the save did not fail")
					}
				}
			})
		}
	})
}

func TestRecoveryByTheCheckpointsRecord(t *testing.T) {
	t.Parallel()
	purge := func(keep uint64) func(*testing.T, jetstream.JetStream) {
		return func(t *testing.T, js jetstream.JetStream) {
			must(t, streamX(t, js).Purge(t.Context(), jetstream.WithPurgeKeep(keep)))
		}
	}
	for name, tc := range map[string]struct {
		damage func(*testing.T, jetstream.JetStream)
		want   [][]string
	}{
		"there":         {func(*testing.T, jetstream.JetStream) {}, [][]string{count(1, 25)}},
		"purged":        {purge(0), [][]string{count(21, 25)}},
		"partly purged": {purge(5), [][]string{count(16, 25)}},
		"a hole": {
			func(t *testing.T, js jetstream.JetStream) { must(t, streamX(t, js).DeleteMsg(t.Context(), 20)) },
			[][]string{count(1, 19), gap, count(21, 25)},
		},
		"stream recreated": {
			func(t *testing.T, js jetstream.JetStream) { must(t, js.DeleteStream(t.Context(), "X")) },
			[][]string{gap, count(21, 25)},
		},
		"bucket lost": {
			func(t *testing.T, js jetstream.JetStream) { must(t, js.DeleteKeyValue(t.Context(), cursorBucket)) },
			[][]string{count(1, 25)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.Start(t)
			b := open(t, Config{URL: s.URL})
			once(t, b, "a", func(c *counter) { must(t, errors.Join(c.save(), c.add(20), c.save())) })
			tc.damage(t, s.JS)
			once(t, b, "a", func(*counter) {}) // crashes before it saves
			once(t, b, "a", func(c *counter) { must(t, errors.Join(c.add(4), c.save())) })
			once(t, b, "a", func(c *counter) { must(t, c.add(1)) })
			wantStored(t, b, "a", tc.want...)
		})
	}
}

func TestRecoveryWhereTheStreamAllowsNoConsumer(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]jetstream.StreamConfig{
		"max_consumers":   {MaxConsumers: 1},
		"consumer_limits": {ConsumerLimits: jetstream.StreamConsumerLimits{InactiveThreshold: 30 * time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.Start(t)
			config.Name, config.Subjects = "X", []string{"x.>"}
			stream, err := s.JS.CreateStream(t.Context(), config)
			must(t, err)
			_, err = stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "theirs"})
			must(t, err)
			b := open(t, Config{URL: s.URL})
			once(t, b, "a", func(c *counter) { must(t, errors.Join(c.save(), c.add(100))) })
			once(t, b, "a", func(c *counter) { must(t, c.add(1)) })
			wantStored(t, b, "a", count(1, 100+1))
		})
	}
}

func TestLostTailIsFetchedAgain(t *testing.T) {
	t.Parallel()
	for name, neighbour := range map[string]int{"past the end": 0, "another record in its place": 100} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.Start(t)
			b := open(t, Config{URL: s.URL})
			once(t, b, "a", func(c *counter) { must(t, errors.Join(c.save(), c.add(15), c.save())) })
			loseTail := backUp(t, s, b)
			once(t, b, "a", func(c *counter) { must(t, errors.Join(c.add(10), c.save(), c.add(20), c.save())) })
			loseTail()
			once(t, b, "b", func(c *counter) { must(t, c.add(neighbour)) })
			once(t, b, "a", func(c *counter) {
				if c.at != 15 {
					t.Errorf("recovered to %d, want 15", c.at)
				}
				must(t, c.add(5))
			})
			once(t, b, "a", func(c *counter) { must(t, c.add(30)) })
			wantStored(t, b, "a", count(1, 50))
		})
	}
}

func TestLostTailWithNoFallbackIsAGap(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	once(t, b, "a", func(c *counter) { must(t, c.add(5)) })
	loseTail := backUp(t, s, b)
	once(t, b, "a", func(c *counter) { must(t, errors.Join(c.add(15), c.save())) })
	loseTail()
	once(t, b, "a", func(*counter) {})
	once(t, b, "a", func(c *counter) { must(t, c.add(2)) })
	wantStored(t, b, "a", count(1, 5), gap, count(21, 22))
}

func TestFallbacksAgeAndKeepTheirParts(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	step := func(c *counter, later bool) {
		if later {
			c.log.(*sourceLog).checkpoints.Saved().Fallbacks[0].SavedAt = time.Now().Add(-2 * checkpoint.FallbackAge)
		}
		must(t, errors.Join(c.add(1), c.save()))
	}
	once(t, b, "a", func(c *counter) { must(t, c.save()); step(c, true); step(c, true); step(c, false) })
	loseTail := backUp(t, s, b)
	once(t, b, "a", func(c *counter) { step(c, true); step(c, false); step(c, false); step(c, false) })
	loseTail()
	once(t, b, "a", func(c *counter) {
		if c.saved != 2 || c.at != 3 {
			t.Errorf("fell back to %d and recovered to %d, want 2 and 3", c.saved, c.at)
		}
	})
}

func TestUnreadableStateStopsTheSourceAndStays(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	kv, err := s.JS.KeyValue(t.Context(), cursorBucket)
	must(t, err)
	for name, tc := range map[string]struct{ key, value, want string }{
		"garbage": {"", "\x00{", "corrupt"},
		"empty":   {"", "", "corrupt"},
		"foreign": {"", `{"cursor":5}`, "corrupt"},
		"newer":   {"", `{"version":2,"sequence":"other"}`, "newer feedgate"},
		"kind":    {"", `{"version":1,"kind":"discourse"}`, "another name"},
		"state":   {"", `{"version":1,"kind":"x","state":"text"}`, "cannot unmarshal"},
		"part":    {".part.0.0", "other", "a part of it"},
	} {
		once(t, b, name, func(c *counter) { must(t, errors.Join(c.add(3), c.save())) })
		_, err := kv.PutString(t.Context(), name+tc.key, tc.value)
		must(t, err)
		st := b.Store(monitor(name))
		err = try(t.Context(), st, func(context.Context, *counter) error { return nil })
		st.Release()
		wantError(t, err, tc.want, "feedgate cursor reset "+name)
		if _, stop := errors.AsType[ingest.StopError](err); !stop {
			t.Errorf("%s: %v does not stop the source", name, err)
		}
		if entry, err := kv.Get(t.Context(), name+tc.key); err != nil || string(entry.Value()) != tc.value {
			t.Errorf("%s: the state was changed: %v", name, err)
		}
		must(t, b.Reset(t.Context(), monitor(name)))
		once(t, b, name, func(c *counter) {
			if c.at != 0 {
				t.Errorf("%s: at %d after a reset", name, c.at)
			}
		})
	}
}

func TestReconnectEndsAQuietSession(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	st := open(t, Config{URL: s.URL}).Store(monitor("a"))
	defer st.Release()
	err := try(t.Context(), st, func(ctx context.Context, _ *counter) error {
		s.Kill()
		must(t, s.Start())
		<-ctx.Done()
		return nil
	})
	if !errors.Is(err, conn.ErrDisconnected) {
		t.Errorf("the session ended with %v", err)
	}
}

func TestAuditLooksAfterQuietSources(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	w := b.streams[schema.KindX]
	st := b.Store(monitor("quiet"))
	defer st.Release()
	err := try(t.Context(), st, func(ctx context.Context, c *counter) error {
		must(t, errors.Join(c.add(1), c.save()))
		once(t, b, "busy", func(c *counter) { must(t, c.add(maxReplay)) })
		natstest.Eventually(t, "the checkpoint passes the other source's records", func() bool {
			w.audit(t.Context())
			cursors, err := s.JS.KeyValue(t.Context(), cursorBucket)
			must(t, err)
			entry, err := cursors.Get(t.Context(), "quiet")
			must(t, err)
			return strings.Contains(string(entry.Value()), fmt.Sprintf(`"through":%d`, maxReplay+1))
		})
		config := streamX(t, s.JS).CachedInfo().Config
		must(t, s.JS.DeleteStream(t.Context(), "X"))
		_, err := s.JS.CreateStream(t.Context(), config)
		must(t, err)
		w.audit(t.Context())
		<-ctx.Done()
		return nil
	})
	wantError(t, err, "stream")
	must(t, try(t.Context(), st, func(context.Context, *counter) error { return nil }))
	if got := stored(t, b, "quiet"); !slices.Equal(got, gap) {
		t.Errorf("stored %v", got)
	}
}
