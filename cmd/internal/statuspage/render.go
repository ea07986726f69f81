package statuspage

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/publish/inspect"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"bytes":   humanize.IBytes,
		"count":   func(n uint64) string { return humanize.Comma(int64(n)) },
		"ago":     overview.Ago,
		"percent": func(p status.Progress) int { return int(100 * p.Ratio()) },
		"class":   func(state status.Phase) string { return strings.ReplaceAll(string(state), " ", "-") },
	}).Parse(pageHTML))

	// The browser runs the page's own style and script, and nothing else.
	contentSecurityPolicy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:",
		hashSource(pageCSS), hashSource(pageJS))
)

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// The lengths at which text is cut, and the most groups of notices that are shown.
const (
	maxSentence = 600
	maxWord     = 64
	maxNotices  = 50
)

// A reading is all that one rendering of the page shows.
type reading struct {
	at        time.Time
	version   string
	report    overview.Report
	brokerErr error
	notices   []noticeCount
	noticeErr error
}

// A view is a reading as the template takes it.
type view struct {
	CSS template.CSS
	JS  template.JS

	Now             time.Time
	Version, Broker string
	BrokerProblem   string
	States          []overview.StateCount
	Sources         []sourceRow
	Streams         []streamRow
	Storage         size
	HasConsumers    bool
	Notices         []noticeCount
	NoticeNote      string
}

type sourceRow struct {
	Info inspect.SourceInfo
	Hint string
	// Plot is an SVG path, and Recent the number of records in it.
	Plot, Recent string
}

type streamRow struct {
	Info inspect.StreamInfo
	Size size
}

// A size is bytes in use, and their limit or zero.
type size struct{ Used, Limit uint64 }

// render writes the page. The template escapes all text as HTML. Text that an
// upstream may have chosen is also cut short, and shows its control characters.
func render(r reading, secrets *redact.Set) ([]byte, error) {
	clean := func(text string, limit int) string { return terminal.Line(secrets.Replace(text), limit) }
	v := view{CSS: template.CSS(pageCSS), JS: template.JS(pageJS), Now: r.at, Version: r.version, Broker: r.report.Broker}
	if r.brokerErr != nil {
		v.BrokerProblem = clean(r.brokerErr.Error(), maxSentence)
	}

	var statuses []status.Status
	for _, s := range r.report.Sources {
		statuses = append(statuses, s.Status)
		s.Problem = clean(s.Problem, maxSentence)
		s.Position = clean(s.Position, maxWord)
		recent := s.Recent.At(r.at)
		v.Sources = append(v.Sources, sourceRow{Info: s, Hint: overview.Hint(s.State), Plot: plot(recent), Recent: humanize.Comma(recent.Sum())})
	}
	slices.SortStableFunc(v.Sources, func(a, b sourceRow) int { return overview.CompareUrgency(a.Info.State, b.Info.State) })
	v.States = overview.CountStates(statuses)

	v.Storage = size{uint64(r.report.Storage.Used), uint64(r.report.Storage.Limit)}
	for _, s := range r.report.Streams {
		v.Streams = append(v.Streams, streamRow{Info: s, Size: size{s.Bytes, uint64(s.MaxBytes)}})
		v.HasConsumers = v.HasConsumers || len(s.Consumers) > 0
	}

	for _, n := range r.notices[:min(len(r.notices), maxNotices)] {
		n.After = clean(n.After, maxWord)
		n.Before = clean(n.Before, maxWord)
		v.Notices = append(v.Notices, n)
	}
	switch {
	case errors.Is(r.noticeErr, context.DeadlineExceeded):
		v.NoticeNote = "Still counting: there may be more."
	case r.noticeErr != nil:
		v.NoticeNote = "There may be more: " + clean(r.noticeErr.Error(), maxSentence)
	case len(r.notices) > maxNotices:
		v.NoticeNote = fmt.Sprintf("These are %d of %d rows.", maxNotices, len(r.notices))
	}

	var html bytes.Buffer
	err := pageTemplate.Execute(&html, v)
	return html.Bytes(), err
}

// plotHeight is that of the SVG's viewBox, whose width is the number of slots.
const plotHeight = 20

// plot draws a bar for each slot that has records. The fullest slot has the whole height.
func plot(h status.History) string {
	fullest := int64(slices.Max(h.Counts[:]))
	var path strings.Builder
	for i, count := range h.Counts {
		if count > 0 {
			height := max(int64(count)*plotHeight/fullest, 1)
			fmt.Fprintf(&path, "M%d %dv-%d", i, plotHeight, height)
		}
	}
	return path.String()
}
