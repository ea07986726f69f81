package transport

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// webSocket is the protocol of a ws:// or wss:// feed.
type webSocket struct {
	conn *websocket.Conn
	wire *meter
	opts *Options
}

func (d *Dialer) dialWebSocket(ctx context.Context, target string) (*Conn, error) {
	var subprotocols []string
	for _, name := range d.opts.Subprotocols {
		subprotocols = append(subprotocols, strings.ReplaceAll(name, TokenPlaceholder, d.opts.Token))
	}
	var wire *meter
	stopWatching := func() bool { return true }
	dialer := websocket.Dialer{
		Proxy:            http.ProxyFromEnvironment,
		TLSClientConfig:  d.opts.TLS,
		HandshakeTimeout: d.handshakeTimeout(),
		Subprotocols:     subprotocols,
		ReadBufferSize:   readBuffer,
		NetDialContext: func(dialCtx context.Context, network, addr string) (net.Conn, error) {
			conn, err := d.opts.DialContext(dialCtx, network, addr)
			if err != nil {
				return nil, err
			}
			// gorilla does not watch the context while it waits for the reply.
			stopWatching = context.AfterFunc(ctx, func() { conn.Close() })
			wire = &meter{Conn: conn}
			return wire, nil
		},
	}
	conn, reply, err := dialer.DialContext(ctx, target, d.header) //nolint:bodyclose // gorilla leaves it in memory
	stopWatching()
	if errors.Is(err, websocket.ErrBadHandshake) {
		return nil, newRefusal(reply)
	}
	if err != nil {
		return nil, err
	}
	return d.start(&webSocket{conn: conn, wire: wire, opts: &d.opts}, wire, reply.Header), nil
}

func (w *webSocket) read(push func(Frame)) error {
	reporting := func(handler func(string) error) func(string) error {
		return func(data string) error {
			push(Frame{Pong: true, Received: w.wire.lastRead, Idle: w.wire.takeIdle()})
			return handler(data)
		}
	}
	w.conn.SetPingHandler(reporting(w.conn.PingHandler())) // the default handler sends the pong
	w.conn.SetPongHandler(reporting(w.conn.PongHandler()))

	messages := messageReader{wire: w.wire}
	for {
		_, message, err := w.conn.NextReader()
		// gorilla reports a connection that just broke as an abnormal closure.
		if closed, ok := errors.AsType[*websocket.CloseError](err); ok && closed.Code != websocket.CloseAbnormalClosure {
			return &Closed{Code: closed.Code, Reason: closed.Text}
		}
		if err != nil {
			return err
		}
		f, err := messages.read(message)
		if err != nil {
			return err
		}
		push(f)
	}
}

// write ignores errors: if it fails, so will the reader, once the pongs stop.
func (w *webSocket) write(ctx context.Context) {
	for _, frame := range w.opts.OnConnect {
		w.send(frame)
	}
	heartbeats := time.Tick(w.opts.HeartbeatInterval) // nil for an interval of zero
	pings := time.Tick(w.opts.PingInterval)
	for {
		select {
		case <-pings:
			_ = w.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(w.opts.IdleTimeout))
		case <-heartbeats:
			w.send(w.opts.Heartbeat)
		case <-ctx.Done():
			return
		}
	}
}

func (w *webSocket) send(frame string) {
	token := w.opts.Token
	if json.Valid([]byte(frame)) { // so the placeholder is inside a JSON string
		token = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(token)
	}
	_ = w.conn.SetWriteDeadline(time.Now().Add(w.opts.IdleTimeout))
	_ = w.conn.WriteMessage(websocket.TextMessage, []byte(strings.ReplaceAll(frame, TokenPlaceholder, token)))
}

func (w *webSocket) goodbye(deadline time.Time) bool {
	message := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	return w.conn.WriteControl(websocket.CloseMessage, message, deadline) == nil
}
