//go:build unix

package e2e

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/feedgate/feedgate/schema"
)

// A proxy is the network between one gateway and any running node of a broker.
type proxy struct {
	broker  *broker
	url     string
	running sync.WaitGroup
	// received counts the bytes from the broker.
	received atomic.Uint64

	mu    sync.Mutex
	pipes map[*pipe]bool
	// armed is the trap that waits for a record.
	armed *trap
}

// A pipe is one connection. The proxy's lock guards its last two fields.
type pipe struct {
	gateway, node net.Conn
	trap          *trap
	// silent loses all bytes, both ways, and tells neither side.
	silent bool
}

// A trap holds all that a gateway sends on a connection, from its next record on.
type trap struct {
	proxy *proxy
	kind  schema.Kind
	pipe  *pipe
	held  []byte
	// answers is what the node has sent since the delivery.
	answers   []byte
	delivered bool
}

func newProxy(b *broker) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b.t, err)
	p := &proxy{broker: b, url: "nats://" + listener.Addr().String(), pipes: map[*pipe]bool{}}
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			p.connect(conn)
		}
	})
	b.t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		p.cut()
		p.running.Wait()
	})
	return p
}

func (p *proxy) connect(gateway net.Conn) {
	for _, i := range rand.Perm(len(p.broker.nodes)) {
		if node, err := net.Dial("tcp", p.broker.nodes[i].Addr); err == nil {
			c := &pipe{gateway: gateway, node: node}
			p.locked(func() { p.pipes[c] = true })
			p.running.Go(func() { p.relay(c, node, gateway, p.outbound) })
			p.running.Go(func() { p.relay(c, gateway, node, p.inbound) })
			return
		}
	}
	gateway.Close()
}

// relay copies the chunks that pass lets through.
func (p *proxy) relay(c *pipe, to io.Writer, from net.Conn, pass func(*pipe, []byte) bool) {
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		if err != nil {
			break
		}
		var passes bool
		if p.locked(func() { passes = !c.silent && pass(c, buf[:n]) }); passes {
			_, _ = to.Write(buf[:n]) // the other relay sees the end
		}
	}
	p.locked(func() {
		if from == c.node || c.trap == nil { // a held write outlives its sender
			p.close(c)
		}
	})
}

func (p *proxy) outbound(c *pipe, chunk []byte) bool {
	if p.armed != nil && bytes.Contains(chunk, p.armed.publish()) {
		c.trap, p.armed.pipe, p.armed = p.armed, c, nil
	}
	if c.trap == nil || c.trap.delivered {
		return true
	}
	c.trap.held = append(c.trap.held, chunk...)
	return false
}

func (p *proxy) inbound(c *pipe, chunk []byte) bool {
	p.received.Add(uint64(len(chunk)))
	if c.trap != nil && c.trap.delivered {
		c.trap.answers = append(c.trap.answers, chunk...)
	}
	return true
}

func (p *proxy) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *proxy) close(c *pipe) {
	c.gateway.Close()
	c.node.Close()
	delete(p.pipes, c)
}

// cut closes the connections, and loses what they hold.
func (p *proxy) cut() {
	p.locked(func() {
		for c := range p.pipes {
			p.close(c)
		}
	})
}

// silence leaves the connections half-open, and returns how many it hit. New ones work.
func (p *proxy) silence() (n int) {
	p.locked(func() {
		for c := range p.pipes {
			c.silent, n = true, n+1
		}
	})
	return n
}

// arm sets a trap for the next record of this kind.
func (p *proxy) arm(kind schema.Kind) *trap {
	t := &trap{proxy: p, kind: kind}
	p.locked(func() { p.armed = t })
	return t
}

func (t *trap) publish() []byte { return []byte("HPUB " + t.kind + ".") }

func (t *trap) disarm() { t.proxy.locked(func() { t.proxy.armed = nil }) }

// answeredRecord is a plain publish, the end of a batch, or the start of an atomic batch.
var answeredRecord = regexp.MustCompile(`HPUB (x|discourse)\.\S+ \S+\.(ack|2\.\$FI) \d+ \d+\r\n[^{]*\{.*\}\r\n`)

func endsAppend(record []byte) bool {
	return !bytes.Contains(record, []byte("Nats-Batch-Sequence: 1\r\n"))
}

// sprung reports whether the trap holds a whole append.
func (t *trap) sprung() (whole bool) {
	t.proxy.locked(func() { whole = slices.ContainsFunc(answeredRecord.FindAll(t.held, -1), endsAppend) })
	return whole
}

// deliver sends the held bytes on, and waits until the stream has answered the
// record. It reports whether the stream refused it for its expected sequence.
func (t *trap) deliver() (fenced bool) {
	test := t.proxy.broker.t
	test.Helper()
	var err error
	t.proxy.locked(func() {
		_, err = t.pipe.node.Write(t.held)
		t.delivered = true
	})
	must(test, err)
	eventually(test, "the stream answers the late write", func() (answered bool) {
		t.proxy.locked(func() {
			for line := range bytes.Lines(t.answers) {
				if bytes.Contains(line, []byte(`"stream":"`+t.kind.Stream()+`"`)) {
					answered, fenced, t.pipe.trap = true, bytes.Contains(line, []byte("wrong last sequence")), nil
					break
				}
			}
		})
		return answered
	})
	return fenced
}
