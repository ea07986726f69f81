package x

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
)

const (
	diagnoseTimeout = 5 * time.Second
	sampleTime      = 3 * time.Second
	sampleFrames    = 50
	eventTypesPath  = "/v1/meta/event-types"
)

var errEnough = errors.New("enough frames")

// Diagnose tries the handshake and the list of event types, and holds the field
// map against a few seconds of live frames.
func (s *Source) Diagnose(ctx context.Context) []ingest.Finding {
	ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
	defer cancel()
	sock, err := s.dial(ctx, "")
	if err != nil {
		return []ingest.Finding{dialFinding(err)}
	}
	defer sock.close()
	var types ingest.Finding
	var wg sync.WaitGroup
	wg.Go(func() { types = s.checkEventTypes(ctx) })
	fields := s.checkFields(ctx, sock)
	wg.Wait()

	handshake := ingest.Finding{Check: "handshake", Level: ingest.OK, Detail: "connected to " + s.endpoint.url.Host}
	if skew := sock.skew.Round(time.Second); skew.Abs() > 5*time.Second {
		handshake.Detail += fmt.Sprintf("; its clock differs from ours by %s", skew)
	}
	return []ingest.Finding{handshake, types, fields}
}

func dialFinding(err error) ingest.Finding {
	f := ingest.Finding{Check: "handshake", Level: ingest.Fail, Detail: err.Error(), Hint: "check url, the network, and ca for a private certificate"}
	if r, ok := errors.AsType[*refusal](err); ok {
		f.Detail, f.Hint = r.cause(), r.mend()
		if r.status == http.StatusTooManyRequests { // a running gateway has the key's socket
			f.Level = ingest.Warn
		}
	}
	return f
}

// The reply's shape is not documented, so any dotted name in it counts as a type.
var typeName = regexp.MustCompile(`"([a-z_]{1,30}(?:\.[a-z_]{1,30}){1,3})"`)

func (s *Source) checkEventTypes(ctx context.Context) ingest.Finding {
	body, err := s.getEventTypes(ctx)
	if err != nil {
		return ingest.Finding{
			Check: "event types", Level: ingest.Warn, Detail: fmt.Sprintf("GET %s: %v", eventTypesPath, s.scrubber.error(err)),
			Hint: "the gateway does not need this list; ask the provider which types have updates",
		}
	}
	names := map[string]bool{}
	for _, match := range typeName.FindAllSubmatch(s.scrubber.all(body), 40) {
		names[string(match[1])] = true
	}
	detail := fmt.Sprintf("%s lists %d types", eventTypesPath, len(names))
	if len(names) > 0 {
		detail += ": " + strings.Join(slices.Sorted(maps.Keys(names)), ", ")
	}
	return ingest.Finding{Check: "event types", Level: ingest.OK, Detail: detail}
}

// getEventTypes asks the socket's host. A bare transport follows no redirect.
func (s *Source) getEventTypes(ctx context.Context) ([]byte, error) {
	u := s.endpoint.url
	u.Scheme = strings.Replace(u.Scheme, "ws", "http", 1)
	u.Path, u.RawPath = u.Path[:max(strings.Index(u.Path, "/v1/"), 0)]+eventTypesPath, ""
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = s.endpoint.header.Clone()
	transport := http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: s.DialContext, TLSClientConfig: s.endpoint.tls, DisableKeepAlives: true}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return io.ReadAll(io.LimitReader(reply.Body, 1<<20))
}

func (s *Source) checkFields(ctx context.Context, sock *socket) ingest.Finding {
	ctx, cancel := context.WithTimeout(ctx, sampleTime)
	defer cancel()
	n := s.newNormaliser(MaxFrame)
	var frames, events int
	var found [fieldCount]bool
	var complaint string
	err := sock.each(ctx, func(f frame) error {
		r := n.normalise(f)
		if r.complaint != nil {
			complaint = fmt.Sprintf("the feed reports an error: %.200q", r.complaint)
		}
		if r.class == classControl {
			return nil
		}
		if r.class == classEvent {
			events++
		}
		for i, v := range n.picker.values {
			found[i] = found[i] || present(v) && v.Kind() != '{' && v.Kind() != '['
		}
		if frames++; frames == sampleFrames {
			return errEnough
		}
		return nil
	})

	missing := func(fields ...int) string {
		var names []string
		for _, f := range fields {
			if !found[f] {
				names = append(names, fmt.Sprintf("fields.%s (%s)", fieldNames[f], s.config.Fields.paths()[f]))
			}
		}
		return strings.Join(names, ", ")
	}
	// The other fields are absent from many sound events.
	needed, usual := missing(fieldID, fieldSID, fieldType), missing(fieldTime, fieldPostID, fieldText, fieldAuthorID, fieldAuthorHandle)
	fit := fmt.Sprintf("%d of %d frames are events", events, frames)
	mend := "run `feedgate capture " + s.config.Name + "` to see the frames, and set `fields` to match"
	f := ingest.Finding{Check: "field map", Level: ingest.Warn, Detail: fit, Hint: mend}
	switch {
	case frames == 0 && complaint != "":
		f.Level, f.Detail, f.Hint = ingest.Fail, complaint, "check the token and the plan with the provider"
	case frames == 0 && err != nil:
		f.Detail, f.Hint = err.Error(), "a key may have one socket: stop the gateway and try again"
	case frames == 0:
		f.Detail, f.Hint = fmt.Sprintf("no event came in %s, so the map is untried", sampleTime), "when the feed is busier, "+mend
	case needed != "":
		f.Level, f.Detail = ingest.Fail, fit+"; nothing is at "+needed
	case events == 0:
		f.Level = ingest.Fail
	case usual != "":
		f.Detail += "; nothing is at " + usual
	case events == frames:
		f.Level, f.Hint = ingest.OK, ""
	}
	return f
}
