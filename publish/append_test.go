package publish

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/publish/internal/appender"
	"github.com/feedgate/feedgate/schema"
)

func TestAppendStoresInOrderWithHeaders(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL, Prefix: "staging"})
	once(t, b, "a", func(c *counter) {
		must(t, errors.Join(c.add(1), c.add(2), c.add(appender.MaxBatch+1)))
	})
	wantStored(t, b, "a", count(1, appender.MaxBatch+4))

	stream, err := s.JS.Stream(t.Context(), "staging_X")
	must(t, err)
	msg, err := stream.GetMsg(t.Context(), 3)
	must(t, err)
	if msg.Subject != "staging.x.n" || msg.Header.Get(jetstream.MsgIDHeader) != "/x/a/3" || msg.Header.Get("Content-Type") != schema.ContentType {
		t.Errorf("record 3 is on %s with %v", msg.Subject, msg.Header)
	}
}

// shareStream has two deployments with two sources each write at once.
func shareStream(t *testing.T, c Config, rounds int) {
	t.Helper()
	brokers := []*Broker{open(t, c), open(t, c)}
	var group errgroup.Group
	for i := range 4 {
		st := brokers[i%2].Store(monitor(fmt.Sprint("s", i)))
		group.Go(func() error {
			defer st.Release()
			return try(t.Context(), st, func(_ context.Context, c *counter) (err error) {
				for range rounds {
					err = errors.Join(err, c.add(1), c.add(9))
				}
				return err
			})
		})
	}
	must(t, group.Wait())
	for i := range 4 {
		wantStored(t, brokers[0], fmt.Sprint("s", i), count(1, rounds*10))
	}
	// A deployment that ran alone would have left all its records in one half of the stream.
	deployments := map[int]bool{}
	must(t, brokers[0].Inspect().Read(t.Context(), inspect.Query{}, func(m inspect.Message) error {
		if m.Sequence <= uint64(rounds*20) {
			deployments[int(m.ID[len("/x/s")]-'0')%2] = true
		}
		return nil
	}))
	if len(deployments) != 2 {
		t.Error("the deployments never met")
	}
}

func TestNeighboursNeedNoRecovery(t *testing.T) {
	t.Parallel()
	shareStream(t, Config{URL: natstest.Start(t).URL}, 50)
}

func TestNeighboursOnThreeReplicas(t *testing.T) {
	t.Parallel()
	shareStream(t, Config{URL: natstest.StartCluster(t).URL, Replicas: 3}, 20)
}

func TestDeploymentsNeverShareABatchID(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	published, err := s.JS.Conn().SubscribeSync("x.n")
	must(t, errors.Join(err, s.JS.Conn().Flush()))
	var ids []string
	for _, name := range []string{"a", "b"} {
		b := open(t, Config{URL: s.URL})
		if !streamX(t, s.JS).CachedInfo().Config.AllowBatchPublish {
			t.Skip("fast ingest came with nats-server 2.14")
		}
		once(t, b, name, func(c *counter) { must(t, c.add(2)) })
		for range 2 {
			msg, err := published.NextMsgWithContext(t.Context())
			must(t, err)
			tokens := strings.Split(msg.Reply, ".")
			ids = append(ids, tokens[len(tokens)-6]) // <id>.<flow>.<gap mode>.<number>.<operation>.$FI
		}
	}
	if len(slices.Compact(slices.Clone(ids))) != 2 {
		t.Errorf("two batches of two records had the ids %q", ids)
	}
}

func TestStrayRepliesAndForeignMessagesCostNothing(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	var strays atomic.Int64
	_, err := s.JS.Conn().Subscribe("x.n", func(m *nats.Msg) {
		for _, reply := range []string{"+ACK", "", "{}", `{"error":{"code":500}}`} {
			_ = m.Respond([]byte(reply))
		}
		if strays.Add(1)%100 == 0 && strays.Load() < 2000 {
			_ = s.JS.Conn().Publish("x.foreign", []byte("not JSON"))
		}
	})
	must(t, errors.Join(err, s.JS.Conn().Flush()))
	once(t, b, "a", func(c *counter) {
		for range 20 {
			must(t, errors.Join(c.add(1), c.add(49)))
		}
	})
	natstest.Eventually(t, "the subscriber has replied and published", func() bool {
		return streamX(t, s.JS).CachedInfo().State.Msgs >= 1010
	})
	once(t, b, "a", func(c *counter) { must(t, c.add(5)) })
	wantStored(t, b, "a", count(1, 1005))
}

func TestFullStreamHoldsTheSourceBack(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL, MaxBytes: minMaxBytes})
	m := monitor("a")
	st := b.Store(m)
	defer st.Release()
	var group errgroup.Group
	group.Go(func() error {
		return try(t.Context(), st, func(_ context.Context, c *counter) error { return c.add(500) })
	})
	natstest.Eventually(t, "the source is held back", func() bool { return m.Status().State == status.HeldBack })

	config := streamX(t, s.JS).CachedInfo().Config
	config.MaxBytes = -1
	_, err := s.JS.UpdateStream(t.Context(), config)
	must(t, errors.Join(err, group.Wait()))
	wantStored(t, b, "a", count(1, 500))
	if m.Status().State == status.HeldBack {
		t.Error("still held back")
	}
}

func TestAFailedLogSavesNothing(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.Start(t).URL})
	st := b.Store(monitor("a"))
	err := try(t.Context(), st, func(ctx context.Context, c *counter) error {
		c.at = 100
		if c.log.Append([]ingest.Record{{Type: "x.n", ID: "big", Body: make([]byte, 2<<20)}}, nil) == nil {
			t.Error("stored a record over the limit")
		}
		if c.save() == nil || ctx.Err() == nil {
			t.Error("the session went on after a failed append")
		}
		return nil
	})
	st.Release()
	if !errors.Is(err, nats.ErrMaxPayload) {
		t.Errorf("the session ended with %v", err)
	}
	once(t, b, "a", func(c *counter) { must(t, c.add(1)) })
	wantStored(t, b, "a", count(1, 1))
}

func TestBrokerDuplicatesAreSkippedOnlyIfStored(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL, DuplicateWindow: time.Hour})
	once(t, b, "a", func(c *counter) {
		must(t, c.add(10))
		must(t, streamX(t, s.JS).DeleteMsg(t.Context(), 7))
		c.at = 4
		must(t, c.add(10))
	})
	wantStored(t, b, "a", count(1, 6), count(8, 10), count(7, 7), count(11, 14))
}

func TestLargestRecordFitsWithTheLongestID(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.Start(t).URL})
	name := string(bytes.Repeat([]byte("n"), 64))
	once(t, b, name, func(c *counter) {
		id := string(bytes.Repeat([]byte("i"), 256))
		must(t, c.log.Append([]ingest.Record{{Type: "x.n", ID: id, Body: make([]byte, c.log.Limits().MaxRecord)}}, nil))
	})
	if got := stored(t, b, name); len(got) != 1 {
		t.Errorf("stored %d records", len(got))
	}
}

func TestRejectionNeedsNoObjectStore(t *testing.T) {
	t.Parallel()
	const fourStreams = "accounts { A { jetstream { max_streams: 4 }, users: [{user: u, password: p}] } }\nno_auth_user: u"
	b := open(t, Config{URL: natstest.Run(t, 1, fourStreams)[0].URL})
	once(t, b, "a", func(c *counter) {
		data := schema.RejectedData{Reason: schema.RejectTooLarge, Bytes: make([]byte, 2<<20)}
		must(t, c.log.Append([]ingest.Record{monitor("a").Origin.Rejected("r", data, c.log.Limits())}, nil))
		must(t, c.add(1))
	})
	wantStored(t, b, "a", []string{"r", "1"})
}

func TestRejectedBytesAreKept(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.Start(t).URL})
	input := bytes.Repeat([]byte{0xff, 1, 2}, 1<<20)
	once(t, b, "a", func(c *counter) {
		data := schema.RejectedData{Reason: schema.RejectTooLarge, Bytes: input}
		must(t, c.log.Append([]ingest.Record{monitor("a").Origin.Rejected("r", data, c.log.Limits())}, nil))
	})
	msg, err := b.Inspect().Get(t.Context(), schema.KindX, 1)
	must(t, err)
	var r schema.Rejected
	must(t, json.Unmarshal(msg.Body, &r))
	got, err := b.Inspect().Attachment(t.Context(), r.Data.Object)
	if err != nil || !bytes.Equal(got, input) {
		t.Errorf("got %d bytes back of %d: %v", len(got), len(input), err)
	}
}

func TestRejectedBytesFitASmallMaxPayload(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.Run(t, 1, "max_payload: 64KB")[0].URL})
	input := bytes.Repeat([]byte{0xff}, 200<<10)
	once(t, b, "a", func(c *counter) {
		data := schema.RejectedData{Reason: schema.RejectTooLarge, Bytes: input}
		record := monitor("a").Origin.Rejected("r", data, c.log.Limits())
		must(t, c.log.Append([]ingest.Record{record}, nil))
		if got, err := b.Inspect().Attachment(t.Context(), record.Attachment.Name); err != nil || !bytes.Equal(got, input) {
			t.Errorf("got %d bytes back of %d: %v", len(got), len(input), err)
		}
	})
}

func TestExistingStreamIsUsedAsItIs(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	_, err := s.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "X", Subjects: []string{"x.>"}, Description: "ours"})
	must(t, err)
	b := open(t, Config{URL: s.URL, MaxAge: time.Hour})
	once(t, b, "a", func(c *counter) { must(t, c.add(50)) })
	wantStored(t, b, "a", count(1, 50))
	if c := streamX(t, s.JS).CachedInfo().Config; c.Description != "ours" || c.MaxAge != 0 || c.AllowBatchPublish {
		t.Errorf("the stream was altered: %+v", c)
	}
}
