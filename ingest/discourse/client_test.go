package discourse

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/ingesttest"
)

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	t.Parallel()
	keyed := accesses["admin key"]
	for name, c := range map[string]struct {
		opts   sim.Options
		config Config
		fault  sim.Fault
		front  http.HandlerFunc
		want   string
	}{
		"wrong subfolder": {opts: sim.Options{Subfolder: "/forum"}, want: "check the url and its subfolder"},
		"web page":        {fault: sim.HTML, want: "not Discourse's JSON"},
		"blocked":         {fault: sim.Blocked, want: "blocks this client"},
		"silent":          {fault: sim.Hang, want: "no answer within 30s"},
		"oversize":        {fault: sim.Oversize, want: "not Discourse's JSON"},
		"overloaded":      {config: keyed, fault: sim.Downgrade, want: "as if there were no key"},
		"bad key":         {config: Config{APIKey: "wrong-secret"}, want: "refuses the key"},
		"login":           {opts: sim.Options{LoginRequired: true}, want: "requires a login"},
		"old login":       {opts: sim.Options{LoginRequired: true, Release: sim.V32}, want: "requires a login"},
		"cached": {want: "from its cache", front: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Discourse-Cached", "true")
			fmt.Fprint(w, `{"latest_posts":[]}`)
		}},
		"long redirect": {config: keyed, want: "redirects to", front: func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, "https://other.test/"+strings.Repeat("a", 175)+adminKey, http.StatusFound)
		}},
		"redirect": {config: keyed, want: `redirects to "https://other.test/[redacted]"`, front: func(w http.ResponseWriter, req *http.Request) {
			if req.Host != "forum.test" {
				t.Errorf("the redirect to %s was followed", req.Host)
			}
			http.Redirect(w, req, "https://other.test/"+adminKey+req.URL.RequestURI(), http.StatusMovedPermanently)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c.config.URL = "http://user:url-secret@forum.test"
			play(t, c.opts, c.config, func(r *rig) {
				r.overHTTP()
				if r.setFront(c.front); c.fault != sim.ServerError {
					r.Inject(c.fault, sim.Always)
				}
				findings := r.source().Diagnose(context.Background())
				if f := findings[0]; len(findings) != 1 || f.Level != ingest.Fail || f.Hint == "" {
					t.Fatalf("findings: %+v", findings)
				}
				r.start()
				for r.monitor.Status().Problem == "" {
					r.pass(time.Second)
				}
				r.is(status.Failing, c.want)
				if out := fmt.Sprint(r.logged(), r.monitor.Status(), findings); strings.Contains(out, "-secret") || strings.Contains(out, "admin-") {
					t.Fatalf("a secret is in: %s", out)
				}
			})
		})
	}
}

func TestAProxyThatDropsTheQueryLosesNothing(t *testing.T) {
	t.Parallel()
	for _, history := range []int{120, 300} { // the newest page has some of the first window's ids, or none
		play(t, sim.Options{History: history}, accesses["admin key"], func(r *rig) {
			r.setFront(func(w http.ResponseWriter, req *http.Request) {
				req.URL.RawQuery = ""
				r.Forum.ServeHTTP(w, req)
			})
			r.config.Backfill.On = true
			r.start()
			r.pass(time.Minute) // the live scan succeeds meanwhile
			r.is(status.Failing, "query string")
			r.setFront(nil)
			r.pass(2 * time.Minute)
			r.want(r.above(0))
		})
	}
}

func TestSubfolderAndTrailingSlash(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{Subfolder: "/forum"}, Config{URL: "http://user:pw@forum.test/forum//"}, func(r *rig) {
		r.overHTTP()
		r.start()
		r.prompt(r.Post())
		if got, want := r.posts()[0].Data.URL, "http://forum.test/forum/t/how-do-i-move-a-category/1/1"; got != want {
			t.Fatalf("the link is %s, want %s", got, want)
		}
	})
}

func TestTLSWithItsOwnAuthority(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(sim.New(sim.Options{History: 3}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{"": "certificate authority with `ca`", ca: "newest post is 3"} {
		s, err := New(Config{URL: server.URL, CA: file}, ingesttest.Monitor(origin))
		if err != nil {
			t.Fatal(err)
		}
		contains(t, fmt.Sprint(s.Diagnose(t.Context())), want)
	}
}

func TestDiagnose(t *testing.T) {
	t.Parallel()
	quiet := Categories{Exclude: []int64{sim.RestrictedCategory}}
	open := Config{APIKey: adminKey, Categories: Categories{Restricted: Restricted{All: true}}}
	for name, c := range map[string]struct {
		opts     sim.Options
		config   Config
		warnings []string
		want     string
	}{
		"anonymous":                {want: "only public posts"},
		"a key":                    {config: accesses["admin key"], want: `could add "Staff" (9)`},
		"restricted":               {config: open, warnings: []string{"categories"}, want: `would be published: "Staff" (9)`},
		"restricted and lazy":      {opts: sim.Options{LazyCategories: true}, config: open, warnings: []string{"categories"}, want: `would be published: "Staff" (9)`},
		"restricted and list only": {opts: sim.Options{ListOnly: true}, config: open, warnings: []string{"key", "categories"}, want: "all restricted ones"},
		"no flags":                 {opts: sim.Options{ListOnly: true, LoginRequired: true}, config: accesses["admin key"], warnings: []string{"key", "bus", "categories"}, want: "held back"},
		"excluded":                 {config: Config{APIKey: adminKey, Categories: quiet}, want: "no restricted category"},
		"unknown":                  {config: Config{Categories: Categories{Include: []int64{1, 77}}}, warnings: []string{"categories"}, want: "[77]"},
		"system":                   {config: Config{APIKey: adminKey, APIUsername: "system", Categories: quiet}, warnings: []string{"key"}},
		"list only":                {opts: sim.Options{ListOnly: true}, config: accesses["admin key"], warnings: []string{"key"}},
		"no bus": {
			opts: sim.Options{LoginRequired: true}, config: Config{UserAPIKey: userKey, Categories: quiet},
			warnings: []string{"bus"}, want: "use api_key",
		},
		"no bus for a read-only key": {
			opts: sim.Options{LoginRequired: true, ReadOnly: true}, config: Config{APIKey: adminKey, Categories: quiet},
			warnings: []string{"bus"}, want: "global scope",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.opts.History = 5
			play(t, c.opts, c.config, func(r *rig) {
				findings := r.source().Diagnose(context.Background())
				var warnings []string
				for _, f := range findings {
					if f.Level != ingest.OK {
						warnings = append(warnings, f.Check)
					}
				}
				if !slices.Equal(warnings, c.warnings) {
					t.Fatalf("findings: %+v", findings)
				}
				contains(t, fmt.Sprint(findings), c.want)
			})
		})
	}
}

func TestValidate(t *testing.T) {
	t.Parallel()
	const url = "https://forum.test"
	for _, c := range []struct {
		key    string
		config Config
	}{
		{"url", Config{URL: "forum.test"}},
		{"url", Config{URL: url + "/?api_key=a-secret"}},
		{"url", Config{URL: url + "/posts.json"}},
		{"user_api_key", Config{URL: url, APIKey: "a-secret", UserAPIKey: "b-secret"}},
		{"api_username", Config{URL: url, APIUsername: "bot"}},
		{"api_key", Config{URL: url, APIKey: "a-secret\n"}},
		{"requests_per_minute", Config{URL: url, RequestsPerMinute: -1}},
		{"sweep_interval", Config{URL: url, SweepInterval: time.Millisecond}},
		{"watch_topics", Config{URL: url, WatchTopics: new(-1)}},
		{"categories.restricted", Config{URL: url, Categories: Categories{Restricted: Restricted{IDs: []int64{0}}}}},
		{"categories.include", Config{URL: url, Categories: Categories{Include: []int64{3}, Exclude: []int64{3}}}},
	} {
		err := c.config.Validate()
		if e, ok := errors.AsType[*ingest.KeyError](err); !ok || e.Key != c.key || strings.Contains(e.Problem, "-secret") {
			t.Errorf("Validate(%+v) = %v, want an error for %s", c.config, err, c.key)
		}
	}
	for text, want := range map[string]Backfill{"true": {On: true}, "False": {}, "120": {On: true, After: 120}} {
		var got Backfill
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("backfill: %s gives %+v, %v", text, got, err)
		}
	}
	if new(Backfill).UnmarshalText([]byte("-5")) == nil {
		t.Error("backfill took -5")
	}
}
