package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func open(t failer, c Config) *Broker {
	t.Helper()
	c.DuplicateWindow = max(c.DuplicateWindow, time.Second)
	b, err := Open(t.Context(), Options{NATS: c, Lease: time.Minute})
	must(t, err)
	t.Cleanup(b.Close)
	return b
}

const (
	cursorBucket = "feedgate_cursors"
	leaseBucket  = "feedgate_leases"
)

func connOf(t failer, b *Broker) *conn.Conn {
	t.Helper()
	c, err := b.dialer.Conn()
	must(t, err)
	return c
}

func monitor(name string) *ingest.Monitor {
	return ingesttest.Monitor(ingest.Origin{Kind: schema.KindX, Name: name})
}

// A counter is a source whose upstream is the numbers from 1. It keeps its
// position twice, in its state and in parts of ten, and checks that they agree.
type counter struct {
	ingest.Source
	log  ingest.Log
	at   int
	gaps int
	// saved is the position of the last Load or Save.
	saved int
}

func (c *counter) Load(cp ingest.Checkpoint) error {
	if cp.State != nil {
		if err := json.Unmarshal(cp.State, &c.at); err != nil {
			return err
		}
	}
	total := 0
	for _, part := range cp.Parts {
		total += len(part)
	}
	if c.saved = c.at; total != c.at {
		return fmt.Errorf("the parts hold %d, the state %d", total, c.at)
	}
	return nil
}

func (c *counter) Apply(body []byte) error {
	var e schema.Envelope
	if err := json.Unmarshal(body, &e); err != nil {
		return err
	}
	if e.Type == schema.KindX.GapType() {
		c.gaps++
		return nil
	}
	if c.at++; e.ID != strconv.Itoa(c.at) {
		return fmt.Errorf("applied %s, want %d", e.ID, c.at)
	}
	return nil
}

func numbers(from, n int) []ingest.Record {
	var records []ingest.Record
	for i := from; i < from+n; i++ {
		id := strconv.Itoa(i)
		records = append(records, ingest.Record{Type: "x.n", ID: id, Body: fmt.Appendf(nil, `{"type":"x.n","id":%q}`, id)})
	}
	return records
}

func (c *counter) add(n int) error {
	c.at += n
	return c.log.Append(numbers(c.at-n+1, n), nil)
}

func (c *counter) save() error {
	cp := ingest.Checkpoint{State: []byte(strconv.Itoa(c.at)), Position: strconv.Itoa(c.at), Parts: map[int64][]byte{}}
	for part := min(c.saved, c.at) / 10; part <= max(c.saved, c.at)/10; part++ {
		cp.Parts[int64(part)] = make([]byte, min(max(c.at-part*10, 0), 10))
	}
	c.saved = c.at
	return c.log.Save(cp)
}

func (c *counter) Seek(log ingest.Log, position string) (err error) {
	c.log = log
	if err = log.Recover(c); err == nil {
		c.at, err = strconv.Atoi(position)
	}
	return errors.Join(err, c.save())
}

// try runs one session of a counter.
func try(ctx context.Context, st ingest.Store, use func(context.Context, *counter) error) error {
	return st.Session(ctx, func(ctx context.Context, log ingest.Log) error {
		c := &counter{log: log}
		if err := log.Recover(c); err != nil {
			return err
		}
		return use(ctx, c)
	})
}

// once runs one session, which ends like a crash unless use saves.
func once(t failer, b *Broker, name string, use func(*counter)) {
	t.Helper()
	st := b.Store(monitor(name))
	defer st.Release()
	must(t, try(t.Context(), st, func(_ context.Context, c *counter) error { use(c); return nil }))
}

// stored lists the ids of a source's records, with "gap" for a gap.
func stored(t failer, b *Broker, name string) []string {
	t.Helper()
	c := connOf(t, b)
	s, err := stream.Open(t.Context(), c, c.Names.Stream(schema.KindX))
	must(t, err)
	var ids []string
	must(t, s.Scan(t.Context(), stream.Range{First: 1, Last: s.Info().State.LastSeq}, func(m stream.Message) error {
		if id, ok := strings.CutPrefix(m.ID, "/x/"+name+"/"); ok {
			ids = append(ids, strings.FieldsFunc(id, func(r rune) bool { return r == ':' || r == '#' })[0])
		}
		return nil
	}))
	return ids
}

func count(from, to int) []string {
	var ids []string
	for _, r := range numbers(from, to-from+1) {
		ids = append(ids, r.ID)
	}
	return ids
}

func wantStored(t failer, b *Broker, name string, want ...[]string) {
	t.Helper()
	if got, want := stored(t, b, name), slices.Concat(want...); !slices.Equal(got, want) {
		t.Fatalf("%s has %d records, want %d:\n got %.400s\nwant %.400s", name, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

var gap = []string{"gap"}

func streamX(t failer, js jetstream.JetStream) jetstream.Stream {
	t.Helper()
	s, err := js.Stream(t.Context(), "X")
	must(t, err)
	return s
}

// backUp copies stream X's files. Its result puts them back, which loses the
// tail as a power cut does.
func backUp(t *testing.T, s *natstest.Server, b *Broker) (restore func()) {
	t.Helper()
	return backUpStream(t, s, b, "X")
}

func backUpStream(t *testing.T, s *natstest.Server, b *Broker, name string) (restore func()) {
	t.Helper()
	dir, backup := s.StreamDir(name), filepath.Join(t.TempDir(), name)
	restart := func(between func()) {
		client := connOf(t, b).NATS
		before := client.Stats().Reconnects
		s.Stop()
		between()
		must(t, s.Start())
		natstest.Eventually(t, "the clients are back", func() bool {
			return client.Stats().Reconnects > before && b.Ready() && s.JS.Conn().IsConnected()
		})
	}
	restart(func() { must(t, os.CopyFS(backup, os.DirFS(dir))) })
	return func() {
		restart(func() { must(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(backup)))) })
	}
}
