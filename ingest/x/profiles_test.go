package x

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/internal/profile"
	"github.com/feedgate/feedgate/ingest/x/xtest/vendors"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/internal/memnet"
	"github.com/feedgate/feedgate/schema"
	"github.com/feedgate/feedgate/schema/schematest"
)

const vendorKey = "key-0123456789"

// A vendorRig runs a source with a profile against its provider's mock, in a synctest bubble.
type vendorRig struct {
	t       *testing.T
	mock    *vendors.Mock
	stream  ingesttest.Stream
	monitor *ingest.Monitor
}

func startVendor(t *testing.T, opts vendors.Options, token string) *vendorRig {
	opts.Token = vendorKey
	mock, err := vendors.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	p, err := profile.Load(opts.Provider)
	if err != nil {
		t.Fatal(err)
	}
	address, err := url.Parse(p.URL)
	if err != nil {
		t.Fatal(err)
	}
	r := &vendorRig{t: t, mock: mock, monitor: ingesttest.Monitor(origin)}
	plainScheme := strings.TrimSuffix(address.Scheme, "s")
	source, err := New(Config{Name: origin.Name, Provider: opts.Provider, URL: plainScheme + "://127.0.0.1/feed", Token: token}, r.monitor)
	if err != nil {
		t.Fatal(err)
	}
	listener := memnet.Listen()
	source.DialContext = listener.DialContext
	server := &http.Server{Handler: mock}

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(listener) }) // it ends with Close
	running.Go(func() {
		if err := source.Run(ctx, r.stream.Open()); err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(func() {
		cancel()
		server.Close()
		mock.Drop()
		running.Wait()
	})
	synctest.Wait()
	return r
}

func (r *vendorRig) publish(posts []vendors.Post) {
	for _, post := range posts {
		r.mock.Publish(post)
	}
	time.Sleep(time.Second)
}

// wantMirror folds the records by the documented rule, and compares them with the mock's posts.
func (r *vendorRig) wantMirror(wantGaps ...string) {
	r.t.Helper()
	rows := map[string]map[string]json.RawMessage{}
	firsts := map[string]int{}
	created := map[string]time.Time{}
	deleted := map[string]bool{}
	var notices []string
	for _, record := range r.stream.Records() {
		if record.Reason != "" {
			notices = append(notices, record.Reason)
			continue
		}
		var e schema.XEvent
		var members struct{ Data map[string]json.RawMessage }
		if err := errors.Join(schematest.Validate(record.Body), json.Unmarshal(record.Body, &e), json.Unmarshal(record.Body, &members)); err != nil {
			r.t.Fatal(err)
		}
		id := e.Data.PostID
		if e.Data.First {
			firsts[id]++
			created[id] = e.Time
			rows[id] = members.Data
		}
		if rows[id] == nil || e.Subject != id {
			r.t.Fatalf("post %q has no first record before %s", id, record.Body)
		}
		maps.Copy(rows[id], members.Data)
		deleted[id] = deleted[id] || e.Data.Op == schema.OpDelete
	}
	if !slices.Equal(notices, wantGaps) {
		r.t.Errorf("the notices are %q, want %q", notices, wantGaps)
	}

	want := r.mock.Posts()
	for id, row := range rows {
		if firsts[id] != 1 {
			r.t.Errorf("post %s has %d first records", id, firsts[id])
		}
		if deleted[id] {
			continue
		}
		if got := r.postOf(row, created[id]); !reflect.DeepEqual(got, want[id]) {
			r.t.Errorf("got  %+v\nwant %+v", got, want[id])
		}
		delete(want, id)
	}
	if len(want) > 0 {
		r.t.Errorf("%d posts have no row; the mock's stats are %+v", len(want), r.mock.Stats())
	}
}

func (r *vendorRig) postOf(row map[string]json.RawMessage, created time.Time) vendors.Post {
	var data schema.XData
	text, err := json.Marshal(row)
	if err != nil || json.Unmarshal(text, &data) != nil {
		r.t.Fatalf("the row is %s, %v", text, err)
	}
	post := vendors.Post{ID: data.PostID, Author: data.Author, Text: data.Text, Created: created}
	post.Media = append(post.Media, data.Media...)
	if len(data.Refs) == 1 {
		post.Ref = data.Refs[0]
	}
	if data.Counts.Likes != nil {
		post.Likes = *data.Counts.Likes
	}
	return post
}

func eachProvider(t *testing.T, providers []string, test func(t *testing.T, provider string)) {
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, provider) })
		})
	}
}

func TestProfileMirrorsItsProvider(t *testing.T) {
	eachProvider(t, profile.Names(), func(t *testing.T, provider string) {
		r := startVendor(t, vendors.Options{Provider: provider}, vendorKey)
		posts := vendors.SamplePosts(1, 40)
		r.publish(posts[:20])
		time.Sleep(time.Hour) // keep-alives alone must hold the connection
		r.mock.Drop()
		time.Sleep(3 * time.Minute)
		r.publish(posts[20:])
		r.mock.Delete(posts[3].ID)
		r.mock.Delete(posts[30].ID)
		time.Sleep(time.Second)

		r.wantMirror(string(schema.GapNoPosition))
		if stats := r.mock.Stats(); stats.Connections != 2 || stats.Busy != 0 || stats.BadKeys != 0 || stats.BadBackfills > 1 {
			t.Errorf("the mock's stats are %+v", stats)
		}
	})
}

func TestBackfillCoversAShortOutageOfX(t *testing.T) {
	eachProvider(t, []string{"x-filtered-stream", "x-activity"}, func(t *testing.T, provider string) {
		r := startVendor(t, vendors.Options{Provider: provider, Backfill: true}, vendorKey)
		posts := vendors.SamplePosts(2, 20)
		r.publish(posts[:10])
		r.mock.Delete(posts[0].ID)
		time.Sleep(10 * time.Second)
		r.mock.Drop()
		r.publish(posts[10:])
		time.Sleep(time.Minute)

		r.wantMirror()
		if stats := r.mock.Stats(); stats.Backfills != 1 {
			t.Errorf("the mock's stats are %+v", stats)
		}
	})
}

func TestProfileWithABadKeyFailsSlowlyAndStoresNothing(t *testing.T) {
	eachProvider(t, profile.Names(), func(t *testing.T, provider string) {
		r := startVendor(t, vendors.Options{Provider: provider}, "another-key")
		synctest.Sleep(10 * time.Minute)
		dials := r.mock.Stats().BadKeys
		if got := r.monitor.Status(); got.State != status.Failing || dials < 2 || dials > 30 || r.stream.Len() > 0 {
			t.Errorf("the source is %s (%s) after %d dials, with %d records", got.State, got.Problem, dials, r.stream.Len())
		}
	})
}
