package x

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/ingesttest"
)

func levels(findings []ingest.Finding) string {
	var all []string
	for _, f := range findings {
		all = append(all, string(f.Level))
	}
	return strings.Join(all, " ")
}

func TestDiagnose(t *testing.T) {
	for name, c := range map[string]struct {
		config       Config
		faults       xtest.Faults
		events       int
		levels, says string
	}{
		"sound":       {events: 20, levels: "ok ok", says: "20 of 20"},
		"quiet":       {levels: "ok warn", says: "untried"},
		"wrong token": {config: Config{Token: tokenCore + "x"}, levels: "fail", says: "401"},
		"busy":        {faults: xtest.Faults{Refuse: 429}, levels: "warn", says: "one socket"},
		"wrong sid":   {config: Config{Fields: Fields{SID: "cursor"}}, events: 20, levels: "ok fail", says: "fields.sid (cursor)"},
		"wrong text":  {config: Config{Fields: Fields{Text: "body"}}, events: 20, levels: "ok warn", says: "fields.text (body)"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, xtest.Options{Token: token, Hello: true, Faults: c.faults}, c.config)
				var findings []ingest.Finding
				r.running.Go(func() { findings = r.source.Diagnose(t.Context()) })
				start := time.Now()
				r.publish(c.events)
				r.running.Wait()
				report := fmt.Sprint(findings)
				r.want(levels(findings) == c.levels && strings.Contains(report, c.says) && !strings.Contains(report, tokenCore), "found %s", report)
				r.want(time.Since(start) <= diagnoseTimeout, "it took %s", time.Since(start))
			})
		})
	}
}

func TestRealSocketOverTLS(t *testing.T) {
	feed := xtest.New(xtest.Options{Token: token, NonASCII: true})
	var elsewhere atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { elsewhere.Add(1) }))
	defer other.Close()
	mux := http.NewServeMux()
	mux.Handle("/v1/stream", feed)
	mux.Handle("/", http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	server := httptest.NewTLSServer(mux)
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { feed.Run(ctx, 2000) })
	defer wg.Wait()
	defer cancel()

	for _, c := range []struct{ path, ca, levels, says string }{
		{"/v1/stream", ca, "ok ok", "connected to"},
		{"/moved", ca, "fail", "redirects are not followed"},
		{"/v1/stream", "", "fail", "certificate"},
	} {
		source, err := New(Config{URL: "wss://" + server.Listener.Addr().String() + c.path, Token: token, CA: c.ca}, ingesttest.Monitor(origin))
		if err != nil {
			t.Fatal(err)
		}
		if findings := source.Diagnose(ctx); levels(findings) != c.levels || !strings.Contains(fmt.Sprint(findings), c.says) {
			t.Errorf("%s: found %v", c.path, findings)
		}
	}
	if elsewhere.Load() > 0 {
		t.Error("a redirect was followed")
	}
}
