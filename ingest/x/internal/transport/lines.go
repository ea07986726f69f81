package transport

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

var (
	errNoReply     = errors.New("no reply in time")
	errStreamEnded = errors.New("the feed ended its reply")
)

// jsonLines is the protocol of an http:// or https:// feed: one endless reply,
// with a frame on each line.
type jsonLines struct {
	body io.ReadCloser
	wire *meter
	// cancel ends the request.
	cancel context.CancelCauseFunc
}

func (d *Dialer) dialLines(ctx context.Context, target string) (*Conn, error) {
	// The request outlives ctx, which covers only the handshake.
	requestCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	handshake, endHandshake := context.WithTimeoutCause(ctx, d.handshakeTimeout(), errNoReply)
	defer endHandshake()
	stopWatching := context.AfterFunc(handshake, func() { cancel(context.Cause(handshake)) })
	defer stopWatching()

	reply, wire, err := d.get(requestCtx, target)
	if err == nil && reply.StatusCode != http.StatusOK {
		reply.Body.Close()
		err = newRefusal(reply)
	}
	if err != nil {
		cancel(err)
		return nil, err
	}
	return d.start(&jsonLines{body: reply.Body, wire: wire, cancel: cancel}, wire, reply.Header), nil
}

// get makes one request on a connection of its own. A bare transport follows no
// redirect, and speaks HTTP/1.1, where reading the body reads the meter directly.
func (d *Dialer) get(ctx context.Context, target string) (*http.Response, *meter, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header = d.header.Clone()
	wire := new(meter)
	transport := http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		TLSClientConfig:   d.opts.TLS,
		DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, addr string) (net.Conn, error) {
			conn, err := d.opts.DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			wire.Conn = conn
			return wire, nil
		},
	}
	defer transport.CloseIdleConnections() // it also ends a TLS handshake that was given up
	reply, err := transport.RoundTrip(request)
	return reply, wire, err
}

func (j *jsonLines) read(push func(Frame)) error {
	defer j.body.Close()
	defer j.cancel(nil)
	body := bufio.NewReaderSize(j.body, readBuffer)
	messages := messageReader{wire: j.wire}
	for {
		if _, err := body.Peek(1); err == io.EOF {
			return errStreamEnded
		} else if err != nil {
			return err
		}
		line := lineReader{body: body}
		f, err := messages.read(&line)
		if err != nil {
			return err
		}
		// A line that was cut off must not be rejected, as the position would move past it.
		if line.complete || json.Valid(f.Data) {
			f.Data = bytes.TrimSuffix(f.Data, []byte("\r"))
			push(f)
		}
	}
}

func (j *jsonLines) write(context.Context) {}

func (j *jsonLines) goodbye(time.Time) bool { return false }

// A lineReader reads up to the next line feed, which it leaves out.
type lineReader struct {
	body     *bufio.Reader
	complete bool
}

func (l *lineReader) Read(p []byte) (int, error) {
	if _, err := l.body.Peek(1); err != nil {
		return 0, err
	}
	// Neither Peek nor Discard can fail within the buffered bytes.
	buffered, _ := l.body.Peek(min(l.body.Buffered(), len(p)))
	text, _, found := bytes.Cut(buffered, []byte("\n"))
	n := copy(p, text)
	if !found {
		_, _ = l.body.Discard(n)
		return n, nil
	}
	_, _ = l.body.Discard(n + 1)
	l.complete = true
	return n, io.EOF
}
