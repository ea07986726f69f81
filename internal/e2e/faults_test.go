//go:build unix

package e2e

import (
	"slices"
	"syscall"
	"time"

	"github.com/feedgate/feedgate/ingest/status"
)

// Each fault fails the test unless it sees that it fired.

func (c *chaos) killOwner() {
	owner, _ := c.owner()
	owner.kill()
	owner.start()
}

// killSuccessor hits a gateway while it recovers or catches up.
func (c *chaos) killSuccessor() {
	owner, standby := c.owner()
	owner.kill()
	eventually(c.t, "the standby takes the lease", func() bool {
		state := standby.status(c.victim).State
		return state != status.Standby && state != ""
	})
	c.dally(50 * time.Millisecond)
	standby.kill()
	owner.start()
	standby.start()
}

// catchWrite holds the victim's next record on its way to the broker. Both
// replicas are watched, as a busy machine can move a lease at any time.
func (c *chaos) catchWrite() (owner replica, write *trap) {
	var traps []*trap
	for _, r := range c.replicas {
		traps = append(traps, r.arm(c.victim.entry().kind))
	}
	var i int
	eventually(c.t, "a record is caught", func() bool {
		i = slices.IndexFunc(traps, (*trap).sprung)
		return i >= 0
	})
	traps[1-i].disarm()
	return c.replicas[i], traps[i]
}

// loseWrite finds out a checkpoint that runs ahead of the stream.
func (c *chaos) loseWrite() {
	owner, _ := c.catchWrite()
	owner.kill()
	owner.cut()
	owner.start()
}

// freezeOwner delivers a write after the successor has stored the same
// records, and the broker has forgotten their ids.
func (c *chaos) freezeOwner() {
	owner, write := c.catchWrite()
	owner.signal(syscall.SIGSTOP)
	c.awaitProgress(c.victim)
	outlastDuplicateWindow()
	if write.deliver() {
		c.fenced++
	}
	owner.signal(syscall.SIGCONT)
}

// outlastDuplicateWindow leaves feedgate as the only defence against a repeat.
func outlastDuplicateWindow() { time.Sleep(duplicateWindow * 3 / 2) }

func (c *chaos) halfOpenFeed() {
	c.victim = c.feed
	before := c.feed.Stats()
	eventually(c.t, "a socket is frozen", func() bool {
		c.feed.Freeze()
		return c.feed.Stats().Frozen > before.Frozen
	})
	eventually(c.t, "the gateway dials again", func() bool { return c.feed.Stats().Dials > before.Dials })
}

func (c *chaos) halfOpenBroker() {
	owner, standby := c.owner()
	eventually(c.t, "a connection is silenced", func() bool { return owner.silence() > 0 })
	standby.awaitState(c.victim, status.Running)
	owner.cut() // TestHalfOpenSocketToTheBroker waits for the gateway to notice
}

func (c *chaos) killBroker() {
	c.nodes[0].Kill()
	c.dally(shortLease)
	must(c.t, c.nodes[0].Start())
}

func (c *chaos) killStreamLeader() { c.killLeader(c.victim.entry().kind.Stream()) }

func (c *chaos) killBucketLeader() { c.killLeader([]string{cursorStream, leaseStream}[c.dice.IntN(2)]) }

// killLeader keeps the node down until the other two have carried on without it.
func (c *chaos) killLeader(stream string) {
	node := c.leader(stream)
	node.Kill()
	eventually(c.t, stream+" has a new leader", func() bool { return c.stream(stream).CachedInfo().Cluster.Leader != node.Name })
	c.awaitProgress(c.victim)
	must(c.t, node.Start())
	for _, stream := range []string{"X", "DISCOURSE", cursorStream, leaseStream} {
		c.leader(stream)
	}
}

// loseBusyTail takes up to a few seconds of records, so that the checkpoint may be on either side of the cut.
func (c *chaos) loseBusyTail() {
	stream := c.victim.entry().kind.Stream()
	end := c.end(stream)
	most := uint64(1000)
	if c.victim == c.forum {
		most = 60
	}
	c.loseTail(stream, c.message(c.stream(stream), end-c.dice.Uint64N(min(end/2, most, end-c.restoredAt[stream]))))
}

// loseQuietTail cuts below the checkpoint, with no new event to make an append fail.
func (c *chaos) loseQuietTail() {
	c.stopLoad()
	c.victim.await(c.broker)
	u := c.victim.entry()
	eventually(c.t, "the checkpoint covers the stream", func() bool { return c.checkpoint(u).Sequence == c.end(u.kind.Stream()) })
	c.loseBusyTail()
	c.victim.await(c.broker)
	c.startLoad()
}

// fillStorage lowers the server's limit below what it holds, until the leases have expired.
func (c *chaos) fillStorage() {
	c.restartWith("jetstream {max_file_store: 1K}")
	eventually(c.t, "the source is held back", func() bool {
		return slices.ContainsFunc(c.replicas, func(r replica) bool { return r.status(c.victim).State == status.HeldBack })
	})
	eventually(c.t, "the leases have expired", func() bool { return c.stream(leaseStream).CachedInfo().State.Msgs == 0 })
	c.restartWith("")
}

// loseCheckpoints empties the cursor bucket under the running gateways.
func (c *chaos) loseCheckpoints() {
	must(c.t, c.stream(cursorStream).Purge(c.t.Context()))
	for _, s := range c.sources {
		eventually(c.t, "the checkpoint is saved again, with a fallback", func() bool {
			saved := c.checkpoint(s.entry())
			return saved.Position != "" && len(saved.Fallbacks) > 0
		})
		stream := s.entry().kind.Stream()
		c.restoredAt[stream] = c.end(stream)
	}
}
