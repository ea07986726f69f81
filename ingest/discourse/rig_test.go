package discourse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/feedgate/feedgate/ingest"
	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/internal/memnet"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

const (
	// aSweep is long enough for one sweep, at the interval that rigs use.
	aSweep = 6 * time.Minute

	adminKey = "admin-secret"
	userKey  = "user-secret"
	// fast is a rate at which the budget plays no part.
	fast = 1e9
)

var origin = ingest.Origin{Kind: schema.KindDiscourse, Name: "meta"}

// accesses are the three kinds of access, with default settings.
var accesses = map[string]Config{
	"anonymous": {},
	"admin key": {APIKey: adminKey, APIUsername: "feedbot"},
	"user key":  {UserAPIKey: userKey},
}

// withRestricted is a config that also publishes the restricted categories.
func withRestricted(c Config) Config {
	c.Categories.Restricted.All = true
	return c
}

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig is a source between a simulated forum and a stream in memory. It runs
// in a synctest bubble, so its sleeps take no time.
type rig struct {
	t      tester
	config Config
	stream ingesttest.Stream
	// server is nil unless the requests go over HTTP.
	server *http.Server

	monitor *ingest.Monitor
	cancel  context.CancelFunc
	done    chan error

	mu sync.Mutex
	*sim.Forum
	// front, if set, answers in the forum's place.
	front http.HandlerFunc
	logs  bytes.Buffer
}

func newRig(t tester, opts sim.Options, c Config) *rig {
	opts.APIKey, opts.UserAPIKey, opts.Terse = adminKey, userKey, true
	c.Name, c.URL = origin.Name, cmp.Or(c.URL, "http://forum.test")
	c.SweepInterval = cmp.Or(c.SweepInterval, 5*time.Minute)
	return &rig{t: t, config: c, Forum: sim.New(opts)}
}

// overHTTP puts connections between the source and the forum. Without them a
// request is a call, which is several times cheaper.
func (r *rig) overHTTP() {
	l := memnet.Listen()
	r.config.DialContext, r.server = l.DialContext, &http.Server{Handler: r}
	go r.server.Serve(l) //nolint:errcheck // it ends when closed
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodPost {
		return streamReply(r, req)
	}
	reply := httptest.NewRecorder()
	if r.ServeHTTP(reply, req); req.Context().Err() != nil {
		return nil, context.Cause(req.Context())
	}
	return reply.Result(), nil
}

// play runs a scenario on a rig whose source has not started.
func play(t *testing.T, opts sim.Options, c Config, scenario func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, opts, c)
		defer r.close()
		scenario(r)
	})
}

// playAll runs a scenario on each release.
func playAll(t *testing.T, opts sim.Options, c Config, scenario func(*rig)) {
	t.Helper()
	for _, opts.Release = range sim.Releases() {
		t.Run(opts.Release.String(), func(t *testing.T) { play(t, opts, c, scenario) })
	}
}

func (r *rig) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	var h http.Handler = r.Forum
	if r.front != nil {
		h = r.front
	}
	r.mu.Unlock()
	h.ServeHTTP(w, req)
}

func (r *rig) setFront(h http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.front = h
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logs.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logs.String()
}

func (r *rig) source() *Source {
	r.monitor = ingest.NewMonitor(origin, status.NewMetrics(nil), slog.New(slog.NewTextHandler(r, nil)))
	return r.newSource(r.config, r.monitor)
}

func (r *rig) newSource(c Config, m *ingest.Monitor) *Source {
	s, err := New(c, m)
	if err != nil {
		r.t.Fatalf("New: %v", err)
	}
	if c.DialContext == nil {
		s.transport.RegisterProtocol("http", r)
	}
	return s
}

// start runs the source, and after each crash a new one, as a new process would.
func (r *rig) start() {
	ctx, cancel := context.WithCancel(context.Background())
	r.cancel, r.done = cancel, make(chan error, 1)
	s := r.source()
	go func(done chan<- error) {
		for {
			err := s.Run(ctx, r.stream.Open())
			if !errors.Is(err, ingesttest.ErrCrash) || ctx.Err() != nil {
				done <- err
				return
			}
			s = r.newSource(s.config, s.monitor)
		}
	}(r.done)
	synctest.Wait()
}

func (r *rig) stop() {
	r.t.Helper()
	r.cancel()
	if err := <-r.done; err != nil && !errors.Is(err, ingesttest.ErrCrash) {
		r.t.Fatalf("Run: %v", err)
	}
	r.done = nil
}

// kill stops the source without its last save.
func (r *rig) kill() {
	r.stream.Open()
	r.stop()
}

// stopped returns the reason for which the source stopped itself.
func (r *rig) stopped() string {
	r.t.Helper()
	select {
	case err := <-r.done:
		r.done = nil
		if _, ok := errors.AsType[ingest.StopError](err); !ok {
			r.t.Fatalf("Run returned %v, want a StopError", err)
		}
		return err.Error()
	default:
		r.t.Fatalf("the source is still running")
		return ""
	}
}

func (r *rig) close() {
	if r.server != nil {
		defer r.server.Close()
	}
	if r.done != nil {
		r.stop()
	}
}

func (r *rig) pass(d time.Duration) {
	synctest.Sleep(d)
}

// await waits for the stream to hold n records.
func (r *rig) await(n int, limit time.Duration) {
	r.t.Helper()
	for end := time.Now().Add(limit); r.stream.Len() < n; r.pass(limit / 1000) {
		if time.Now().After(end) {
			r.t.Fatalf("%d of %d records after %v\n%s", r.stream.Len(), n, limit, r.logged())
		}
	}
}

func (r *rig) ids() (ids []string) {
	for _, record := range r.stream.Records() {
		ids = append(ids, record.ID)
	}
	return ids
}

func (r *rig) posts() (posts []schema.Post) {
	r.t.Helper()
	for _, record := range r.stream.Records() {
		if strings.HasPrefix(record.Type, schema.TypePost) {
			posts = append(posts, decode[schema.Post](r.t, record.Body))
		}
	}
	return posts
}

func decode[T any](t tester, body []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(body, &v, rawjson.Lenient); err != nil {
		t.Fatalf("decode %.300s: %v", body, err)
	}
	return v
}

// want checks the ids of all records. A number stands for a post's creation.
func (r *rig) want(ids ...any) {
	r.t.Helper()
	var want []string
	for _, id := range ids {
		switch id := id.(type) {
		case string:
			want = append(want, id)
		case []sim.Post:
			for _, p := range id {
				want = append(want, fmt.Sprint(p.ID, ":create"))
			}
		default:
			want = append(want, fmt.Sprint(id, ":create"))
		}
	}
	got := r.ids()
	if !slices.Equal(got, want) {
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		r.t.Fatalf("%d records, want %d; from record %d on got %v, want %v\n%s",
			len(got), len(want), i, got[i:min(i+8, len(got))], want[i:min(i+8, len(want))], r.logged())
	}
}

// above returns the visible posts above an id.
func (r *rig) above(id int64) []sim.Post {
	return slices.DeleteFunc(r.Visible(r.config.credentials().HasKey()), func(p sim.Post) bool { return p.ID <= id })
}

// prompt checks that the post is the newest live record within a second.
func (r *rig) prompt(id int64) {
	r.t.Helper()
	r.pass(time.Second)
	if !slices.Contains(r.ids(), fmt.Sprint(id, ":create")) {
		r.t.Fatalf("post %d is not in the stream after a second\n%s", id, r.logged())
	}
}

func (r *rig) add(n int) {
	for range n {
		r.Post()
	}
}

func (r *rig) fired(fault sim.Fault, want bool) {
	r.t.Helper()
	if n := r.Fired(fault); (n > 0) != want {
		r.t.Fatalf("fault %d fired %d times", fault, n)
	}
}

func (r *rig) is(phase status.Phase, problem string) {
	r.t.Helper()
	if s := r.monitor.Status(); s.State != phase || !strings.Contains(s.Problem, problem) {
		r.t.Fatalf("the source is %s (%s), want %s (%s)", s.State, s.Problem, phase, problem)
	}
}

func contains(t tester, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in: %s", part, text)
		}
	}
}

func decimal(id int64) string { return strconv.FormatInt(id, 10) }
