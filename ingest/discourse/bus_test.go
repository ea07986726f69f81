package discourse

import (
	"strings"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/live"
	"github.com/feedgate/feedgate/ingest/status"
)

func TestASilentBusIsDownUntilItSignalsAgain(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 10}, Config{SweepInterval: time.Hour}, func(r *rig) {
		r.start()
		r.pass(time.Minute)
		r.Inject(sim.BusSilent, sim.Always)
		r.Post()
		r.await(1, defaultPollInterval)
		for n := 2; n <= 4; n++ {
			r.Post()
			r.await(n, live.BusDownInterval+time.Second)
		}
		r.fired(sim.BusSilent, true)
		contains(r.t, r.logged(), "did not signal a new post")

		r.Inject(sim.BusSilent, 0)
		r.prompt(r.Post())
		contains(r.t, r.logged(), "works again")
		before := r.Requests().Pages
		r.pass(5 * live.BusDownInterval)
		if n := r.Requests().Pages - before; n != 0 {
			r.t.Fatalf("%d timed scans although the bus works", n)
		}
	})
}

func TestALateSignalIsNoWarning(t *testing.T) {
	t.Parallel()
	config := accesses["user key"]
	config.PollInterval = 10 * time.Second
	play(t, sim.Options{History: 10}, config, func(r *rig) {
		r.start()
		r.pass(time.Second)
		r.Add(sim.Draft{Category: sim.RestrictedCategory}) // the bus is polled without the key, and says so only after 25 s
		r.pass(time.Minute)
		if strings.Contains(r.logged(), "does not work") {
			r.t.Fatalf("%s", r.logged())
		}
	})
}

func TestAnOverloadedBusPausesNothingElse(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 10}, Config{PollInterval: 5 * time.Second}, func(r *rig) {
		r.Inject(sim.BusOverloaded, sim.Always)
		r.start()
		for n := 1; n <= 20; n++ {
			r.pass(time.Second)
			r.Post()
			r.await(n, 6*time.Second)
		}
		if n := r.Fired(sim.BusOverloaded); n == 0 || n > 4 {
			r.t.Fatalf("%d polls were refused", n)
		}
		r.is(status.Running, "")
		contains(r.t, r.logged(), "the bus is overloaded")
	})
}

func TestANewPostIsPromptBehindAProxyThatBuffers(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 10}, Config{}, func(r *rig) {
		r.Inject(sim.BusBuffered, sim.Always)
		r.overHTTP()
		r.start()
		r.pass(5 * time.Second)
		r.prompt(r.Post())
		r.fired(sim.BusBuffered, true)
	})
}

func TestCrawlerSettingsAreNamed(t *testing.T) {
	t.Parallel()
	for fault, setting := range map[sim.Fault]string{sim.CrawlerBlocked: "blocked_crawler_user_agents", sim.CrawlerSlowed: "slow_down_crawler_user_agents"} {
		play(t, sim.Options{History: 10}, Config{}, func(r *rig) {
			r.Inject(fault, sim.Always)
			r.start()
			r.pass(10 * time.Second)
			r.fired(fault, true)
			r.is(status.Failing, setting)
		})
	}
}
