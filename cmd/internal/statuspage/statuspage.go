// Package statuspage serves the page at /, which shows people what `feedgate
// status` does. Its port has no login, so it shows no post text and no secret.
//
// The page costs nothing while nobody looks at it, and all viewers share one
// reading of the broker.
package statuspage

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
)

const (
	// maxAge is how long a rendered page is served again.
	maxAge = 3 * time.Second
	// readTimeout keeps a frozen broker from freezing the page.
	readTimeout = 5 * time.Second
	// noticeTimeout limits one rendering's share of a flood of rejected records.
	// The next rendering goes on from there.
	noticeTimeout = time.Second
)

// Options join a [Page] to the gateway.
type Options struct {
	Version string
	// Broker returns nil until the gateway has reached the broker.
	Broker func() *publish.Broker
	// Local returns this process's own view of the sources in its config.
	Local   func() []status.Status
	Secrets *redact.Set
}

// A Page is the status page's handler.
type Page struct {
	options Options

	// mu is held while the page is rendered, so that other viewers wait for the result.
	mu       sync.Mutex
	notices  *noticeCounter
	html     []byte
	rendered time.Time
}

// New returns a page. It reads nothing until it is asked for.
func New(options Options) *Page { return &Page{options: options, notices: newNoticeCounter()} }

func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	html, err := p.current(context.WithoutCancel(r.Context())) // other viewers get this result too
	if err != nil {
		http.Error(w, "render the status page: "+err.Error(), http.StatusInternalServerError)
		return
	}
	writePage(w, html)
}

func writePage(w http.ResponseWriter, html []byte) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(html) // the viewer left
}

func (p *Page) current(ctx context.Context) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.rendered) < maxAge {
		return p.html, nil
	}
	html, err := render(p.read(ctx), p.options.Secrets)
	if err != nil {
		return nil, err
	}
	p.html = html
	p.rendered = time.Now()
	return html, nil
}

// read asks the broker. Without it, the page shows what this process knows.
func (p *Page) read(ctx context.Context) reading {
	local := p.options.Local()
	broker := p.options.Broker()
	r := reading{version: p.options.Version}
	r.report, r.brokerErr = readReport(ctx, broker, local)
	if r.brokerErr == nil {
		ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
		defer cancel()
		r.noticeErr = p.notices.update(ctx, broker, time.Now())
		r.notices = p.notices.newestFirst()
	} else {
		for _, s := range local {
			r.report.Sources = append(r.report.Sources, inspect.SourceInfo{Status: s})
		}
	}
	r.at = time.Now()
	return r
}

func readReport(ctx context.Context, broker *publish.Broker, local []status.Status) (overview.Report, error) {
	if broker == nil {
		return overview.Report{}, errors.New("the gateway is waiting for NATS, and its log says why")
	}
	configured := make([]ingest.Origin, len(local))
	for i, s := range local {
		configured[i] = ingest.Origin{Kind: s.Kind, Name: s.Name}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return overview.Read(ctx, broker, configured)
}
