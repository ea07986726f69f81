//go:build unix

package e2e

import (
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

// A feedChaos adds the faults after which a notice is due. They get a run of their
// own, since a broker that loses its tail would make the notices unpredictable.
type feedChaos struct {
	*chaos
	// lost has the log's entries that must not become events.
	lost map[int]bool
	// notices has the reasons of the gaps and rejections that are due, in order.
	notices []string
	// wipedAt is the length of the log at the last wipe.
	wipedAt int
}

func runFeedChaos(t *testing.T) {
	c := &feedChaos{chaos: newChaos(newBroker(t)), lost: map[int]bool{}}
	c.sources = []source{c}
	quietly := func(fault func()) func(*chaos) {
		return func(*chaos) {
			c.stopLoad()
			c.settle()
			fault()
			c.settle()
			c.startLoad()
		}
	}
	faults := map[string]func(*chaos){
		"kill the owner":     (*chaos).killOwner,
		"miss the field map": quietly(c.missFieldMap),
		"wipe the log":       quietly(c.wipeLog),
		"refuse the cursor":  quietly(c.refuseCursor),
		"correct the fields": quietly(c.correctFields),
	}
	maps.Copy(faults, harmlessFeedFaults)
	c.deal(faults)
	s := c.feed.Stats()
	if slices.Contains([]int{s.Unmapped, s.FarReplays, s.Wipes, s.CursorRefused, s.KeyRefused, s.ControlSIDs, s.Muted, s.Outdated}, 0) {
		t.Error("a fault never fired")
	}
}

func (c *feedChaos) entry() *upstream { return c.feed.entry() }
func (c *feedChaos) begin(b *broker)  { c.feed.begin(b) }
func (c *feedChaos) produce(n int)    { c.feed.produce(n) }
func (c *feedChaos) await(b *broker)  { c.feed.await(b) }

func (c *feedChaos) check(b *broker) {
	var events []*jetstream.RawStreamMsg
	var notices []string
	for _, msg := range b.records(c.entry()) {
		switch r := decode[schema.Record](b.t, msg).(type) {
		case *schema.Gap:
			notices = append(notices, string(r.Data.Reason))
		case *schema.Rejected:
			notices = append(notices, string(r.Data.Reason))
		default:
			events = append(events, msg)
		}
	}
	if !slices.Equal(notices, c.notices) {
		b.t.Errorf("the notices are %q, want %q", notices, c.notices)
	}
	c.feed.checkRecords(b.t, events, func(i int) bool { return !c.lost[i] })
}

// settle gives the gateway a position and a frame before it, at the log's end.
func (c *feedChaos) settle() {
	c.feed.Publish(3)
	c.feed.await(c.broker)
}

func (c *feedChaos) publishLost(n int) {
	for i := range n {
		c.lost[c.feed.Len()+i] = true
	}
	c.feed.Publish(n)
}

func (c *feedChaos) awaitNotice(typ string) {
	eventually(c.t, "the stream ends with "+typ, func() bool { return c.newest(c.entry()).Subject == typ })
}

func (c *feedChaos) missFieldMap() {
	c.lost[c.feed.Len()] = true
	c.feed.PublishUnmapped()
	c.notices = append(c.notices, string(schema.RejectNotAnEvent))
}

// wipeLog lets the new log grow past the gateway's position while dials are refused.
func (c *feedChaos) wipeLog() {
	c.feed.SetFaults(xtest.Faults{Refuse: http.StatusTooManyRequests})
	c.feed.Drop()
	known := c.feed.Len() - c.wipedAt
	c.wipedAt = c.feed.Len()
	c.feed.Wipe()
	c.publishLost(known - 1)
	c.feed.Publish(5)
	c.feed.SetFaults(xtest.Faults{})
	c.feed.await(c.broker)
	c.feed.SetFaults(usualFeedFaults)
	c.notices = append(c.notices, string(schema.GapLogReset))
}

func (c *feedChaos) refuseCursor() {
	const privateCloseCode = 4400
	c.feed.SetFaults(xtest.Faults{RefuseCursor: privateCloseCode})
	c.feed.Drop()
	c.publishLost(5)
	c.awaitNotice(schema.KindX.GapType())
	c.feed.SetFaults(usualFeedFaults)
	c.notices = append(c.notices, string(schema.GapCursorRefused))
}

// correctFields has a frame rejected under a wrong map, and reads it again under the right one.
func (c *feedChaos) correctFields() {
	position := c.feed.Log()[c.feed.Len()-1].SID
	c.stopReplicas()
	wrong := *c.feed
	wrong.keys = append(slices.Clone(wrong.keys), "fields: {type: missing}")
	misconfigured := startGateway(c.t, c.config(&wrong))
	c.feed.PublishOld(1, time.Second)
	c.awaitNotice(schema.KindX.RejectedType())
	c.notices = append(c.notices, string(schema.RejectUnsafeType))
	misconfigured.stop()

	misconfigured.mustTool("cursor", "set", c.feed.name, position)
	for _, r := range c.replicas {
		r.start()
	}
	c.feed.await(c.broker)
}

func (c *feedChaos) stopReplicas() {
	owner, standby := c.owner()
	standby.stop()
	owner.stop()
}
