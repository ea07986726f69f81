//go:build unix

package e2e

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
)

func TestChaos(t *testing.T) {
	t.Parallel()
	anywhere := map[string]func(*chaos){
		"kill the owner":                     (*chaos).killOwner,
		"kill the owner and its successor":   (*chaos).killSuccessor,
		"kill the owner, and lose its write": (*chaos).loseWrite,
		"freeze the owner, deliver it late":  (*chaos).freezeOwner,
		"half-open socket to the feed":       (*chaos).halfOpenFeed,
		"upset the feed":                     (*chaos).upsetFeed,
		"half-open socket to the broker":     (*chaos).halfOpenBroker,
	}
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		newChaos(newCluster(t)).run(anywhere, map[string]func(*chaos){
			"kill a stream's leader": (*chaos).killStreamLeader,
			"kill a bucket's leader": (*chaos).killBucketLeader,
		})
	})
	t.Run("feed", func(t *testing.T) {
		t.Parallel()
		runFeedChaos(t)
	})
	t.Run("single", func(t *testing.T) {
		t.Parallel()
		newChaos(newBroker(t)).run(anywhere, map[string]func(*chaos){
			"kill the broker":      (*chaos).killBroker,
			"lose a busy tail":     (*chaos).loseBusyTail,
			"fill the storage":     (*chaos).fillStorage,
			"lose the checkpoints": (*chaos).loseCheckpoints,
			"lose a quiet tail":    (*chaos).loseQuietTail,
		})
	})
}

// A chaos is two replicas that read a busy feed and a busy forum.
type chaos struct {
	*broker
	dice     *rand.Rand
	feed     *feed
	forum    *forum
	sources  []source
	replicas []replica
	// victim is the source that the next fault aims at.
	victim   source
	stopLoad func()
	// fenced counts the late writes that the stream refused.
	fenced int
	// feedUpsets counts the calls of upsetFeed.
	feedUpsets int
	// restoredAt is each stream's last sequence when its lost checkpoint was restored.
	// A restored checkpoint cannot fetch earlier records again, so a tail loss takes only later ones.
	restoredAt map[string]uint64
}

// A replica is a gateway that reaches the broker through a proxy of its own.
type replica struct {
	*gateway
	*proxy
}

func startReplica(b *broker, c config) replica {
	p := newProxy(b)
	c.url = p.url
	return replica{startGateway(b.t, c), p}
}

func newChaos(b *broker) *chaos {
	c := &chaos{
		broker: b, dice: rand.New(rand.NewPCG(*seed, uint64(len(b.nodes)))), restoredAt: map[string]uint64{},
		// Most outages outlast this replay limit, and every dial brings repeats.
		feed: newFeed(b.t, "feed", xtest.Options{ReplayLimit: 500, Hello: true, ControlSIDs: true, CounterSIDs: true, Faults: usualFeedFaults},
			"replay_limit: 500", "idle_timeout: 2s", "stall_timeout: 2s"),
		forum: newForum(b.t, "forum", discoursetest.Options{}, "sweep_interval: 1s"),
	}
	c.sources = []source{c.feed, c.forum}
	for range 2 {
		c.replicas = append(c.replicas, startReplica(b, b.config(c.sources...)))
	}
	begin(b, c.sources...)
	return c
}

func (c *chaos) startLoad() {
	stopFeed := every(c.t, 10*time.Millisecond, func() { c.feed.Publish(3) })
	stopForum := every(c.t, 50*time.Millisecond, func() {
		if id := c.forum.LastID() - c.forum.dice.Int64N(20); id > c.forum.floor && c.forum.dice.IntN(5) == 0 {
			if _, exists := c.forum.Get(id); exists {
				c.forum.Edit(id)
			}
		}
		c.forum.produce(1)
	})
	c.stopLoad = func() { stopFeed(); stopForum() }
}

func (c *chaos) run(common, own map[string]func(*chaos)) {
	maps.Copy(own, common)
	c.deal(own)
	if stats := c.feed.Stats(); stats.Repeats == 0 || stats.Limited == 0 || c.fenced == 0 {
		c.t.Error("want repeats, replays cut by the limit and fenced writes")
	}
}

// deal deals the faults like cards, so that each kind comes equally often.
func (c *chaos) deal(faults map[string]func(*chaos)) {
	deck, fired := slices.Sorted(maps.Keys(faults)), map[string]int{}
	c.startLoad()
	for i := range max(*faultCount, len(deck)) {
		if i%len(deck) == 0 {
			c.dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		name, start := deck[i%len(deck)], time.Now()
		c.victim = c.sources[c.dice.IntN(len(c.sources))]
		c.dally(500 * time.Millisecond)
		faults[name](c)
		fired[name]++
		c.awaitProgress(c.sources...)
		c.t.Logf("%d: %s (%s): storing again after %.1fs", i+1, name, c.victim.entry().name, time.Since(start).Seconds())
	}
	c.stopLoad()
	verify(c.broker, c.sources...)
	c.t.Logf("faults: %v; late writes fenced: %d; the feed: %+v", fired, c.fenced, c.feed.Stats())
}

// dally picks a random moment.
func (c *chaos) dally(most time.Duration) { time.Sleep(time.Duration(c.dice.Int64N(int64(most)))) }

// awaitProgress waits until each source has stored another record.
func (c *chaos) awaitProgress(sources ...source) {
	c.t.Helper()
	since := time.Now()
	for _, s := range sources {
		eventually(c.t, s.entry().name+" stores a record", func() bool { return c.newest(s.entry()).Time.After(since) })
	}
}

// owner returns the replica that reads the victim, and the other one.
func (c *chaos) owner() (owner, standby replica) {
	c.t.Helper()
	eventually(c.t, "the source has an owner", func() bool {
		c.replicas[0], c.replicas[1] = c.replicas[1], c.replicas[0]
		return c.replicas[0].status(c.victim).State == status.Running && c.replicas[1].status(c.victim).State == status.Standby
	})
	return c.replicas[0], c.replicas[1]
}
