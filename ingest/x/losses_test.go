package x

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

// reconfigure restarts the source with another field map.
func (r *rig) reconfigure(fields Fields) {
	r.stop()
	r.source.config.Fields = fields
	r.source.resume.Mapping = r.source.config.mapping()
	r.outage(0)
}

func TestReplayStartsFarBeforeTheCursor(t *testing.T) {
	for name, c := range map[string]struct {
		opts xtest.Options
		// history is how many events precede the source's start.
		history int
	}{
		"known frames":            {opts: xtest.Options{Faults: xtest.Faults{Repeats: 250, FreeRepeats: true}}},
		"unknown frames":          {opts: xtest.Options{Faults: xtest.Faults{Repeats: 2500, FreeRepeats: true}}, history: 2500},
		"unknown, with no times":  {opts: xtest.Options{NoTimes: true, Faults: xtest.Faults{Repeats: 2500, FreeRepeats: true}}, history: 2500},
		"unknown, and slow":       {opts: xtest.Options{Faults: xtest.Faults{Repeats: 900, FreeRepeats: true, Stall: time.Second, StallAfter: 9}}, history: 900},
		"the start of each block": {opts: xtest.Options{Faults: xtest.Faults{Block: 350}}},
	} {
		c.opts.ReplayLimit = 100
		c.opts.FrameSize = 200
		scenario(t, name, c.opts, func(r *rig) {
			r.stop()
			r.publish(c.history)
			r.stream.LoseCheckpoints()
			r.start()
			r.publish(300)
			r.outage(500)
			r.wantStored(r.expected(c.history, r.feed.Len()))
			stats := r.feed.Stats()
			r.want(stats.Repeats > 100 && stats.Dials <= 14, "want repeats, and about one dial for each 100 new events")
		})
	}
	far := xtest.Options{ReplayLimit: 100, FrameSize: 200, Faults: xtest.Faults{Repeats: 2500, FreeRepeats: true}}
	scenario(t, "after a seek", far, func(r *rig) {
		for range 60 {
			r.publish(100)
		}
		r.stop()
		r.publish(50)
		r.want(r.source.Seek(r.stream.Open(), r.feed.Log()[5900].SID) == nil, "Seek failed")
		r.outage(0)
		r.wantStored(r.expected(0, 6000), gap(schema.GapReplayLimit), r.expected(6000, 6050))
		r.want(r.feed.Stats().Dials < 40, "too many dials")
	})
	scenario(t, "no overlap frame, and no times", xtest.Options{NoTimes: true, FrameSize: 200, Faults: newest}, func(r *rig) {
		r.publish(3)
		r.outage(6000)
		r.wantStored(r.expected(0, 3), gap(schema.GapReplayLimit), r.expected(1003, 6003))
	})
}

func TestRenumberedLog(t *testing.T) {
	for name, end := range map[string]func(*rig){"stopped": (*rig).stop, "killed": (*rig).kill} {
		scenario(t, name, xtest.Options{CounterSIDs: true, CreatesOnly: true}, func(r *rig) {
			r.publish(50)
			end(r)
			r.feed.Wipe()
			r.outage(80)
			r.outage(2)
			r.wantStored(r.expected(0, 50), gap(schema.GapLogReset), r.expected(99, 132))
		})
	}
}

func TestCursorRefusedInOtherWays(t *testing.T) {
	for _, code := range []int{403, 404, 422, 500, 1000, 1008, 4400, xtest.ErrorFrame} {
		scenario(t, fmt.Sprint(code), xtest.Options{Hello: true, Faults: xtest.Faults{RefuseCursor: code}}, func(r *rig) {
			r.publish(3)
			r.outage(5)
			r.publish(2)
			r.wantStored(r.expected(0, 3), gap(schema.GapCursorRefused), r.expected(8, 10))
			r.wantPhase(status.Running)
		})
	}
	for seconds := 1; seconds < 50; seconds += 2 {
		name := fmt.Sprint("a server error of ", seconds, "s costs nothing")
		scenario(t, name, xtest.Options{ReplayLimit: 10, FrameSize: 200}, func(r *rig) {
			r.publish(3)
			r.feed.SetFaults(xtest.Faults{RefuseCursor: 503})
			r.feed.Drop()
			r.publish(20)
			r.flow(10, time.Duration(seconds)*time.Second)
			r.feed.SetFaults(xtest.Faults{})
			r.pass(time.Minute)
			r.wantAll()
		})
	}
}

func TestKeyRefusedAfterTheHandshake(t *testing.T) {
	refuse := xtest.Faults{RefuseKey: true}
	check := func(r *rig, mostDials int) {
		for range 300 {
			r.pass(time.Second)
			r.wantPhase(status.Failing)
		}
		r.want(r.feed.Stats().KeyRefused <= mostDials, "too many dials")
		logs := r.logs.String()
		r.want(strings.Contains(logs, "bad key") && strings.Contains(logs, "check token") && !strings.Contains(logs, tokenCore), "the log is %s", logs)
		r.feed.SetFaults(xtest.Faults{})
		r.pass(2 * time.Minute)
		r.publish(2)
		r.wantPhase(status.Running)
		r.wantAll()
	}
	scenario(t, "from the start", xtest.Options{Token: token, Faults: refuse}, func(r *rig) {
		r.kill()
		r.start()
		check(r, 15)
	})
	scenario(t, "with a position", xtest.Options{Token: token}, func(r *rig) {
		r.publish(3)
		r.feed.SetFaults(refuse)
		r.feed.Drop()
		r.publish(3)
		check(r, 17)
	})
}

func TestSlowRefusalIsNotBlamedOnTheCursor(t *testing.T) {
	for _, delay := range []time.Duration{1500 * time.Millisecond, 4 * time.Second} {
		scenario(t, delay.String(), xtest.Options{}, func(r *rig) {
			r.publish(3)
			r.feed.SetFaults(xtest.Faults{RefuseKey: true, RefusalDelay: delay})
			r.feed.Drop()
			r.publish(5)
			r.pass(5 * time.Minute)
			r.feed.SetFaults(xtest.Faults{})
			r.pass(2 * time.Minute)
			r.want(r.feed.Stats().KeyRefused > 6, "too few refusals")
			r.wantAll()
		})
	}
}

func TestChangedMappingIsNoLogReset(t *testing.T) {
	scenario(t, "", xtest.Options{CreatesOnly: true}, func(r *rig) {
		r.publish(3)
		r.kill()
		r.reconfigure(Fields{ID: "data.id"})
		r.want(r.feed.Stats().Dials == 2, "want one more dial")
		r.wantAll()
	})
}

func TestControlFramesAreNoPositions(t *testing.T) {
	scenario(t, "", xtest.Options{Hello: true, Heartbeat: time.Second, ControlSIDs: true}, func(r *rig) {
		r.publish(3)
		r.outage(5)
		r.outage(5)
		r.wantAll()
		r.want(r.stream.Len() == 13, "%d records", r.stream.Len())
	})
}

func TestFeedThatOnlyAnswersPings(t *testing.T) {
	scenario(t, "a replay brings what it withheld", xtest.Options{}, func(r *rig) {
		r.publish(3)
		r.feed.Mute()
		r.publish(5)
		r.pass(DefaultStallTimeout - time.Minute)
		r.wantStored(r.expected(0, 3))
		r.pass(2 * time.Minute)
		r.wantAll()
		r.want(!strings.Contains(r.logs.String(), "failing"), "the log is %s", &r.logs)
	})
	noCursor := Config{CursorParam: NoCursor}
	configured(t, "a quiet feed that cannot replay is left alone", xtest.Options{Hello: true}, noCursor, func(r *rig) {
		r.publish(3)
		r.pass(time.Hour)
		r.want(r.feed.Stats().Dials == 1, "it dialled again")
	})
	configured(t, "notices are no heartbeats", xtest.Options{Hello: true}, noCursor, func(r *rig) {
		for _, wait := range []time.Duration{0, time.Minute, time.Second, 2 * time.Minute, 10 * time.Second} {
			r.pass(wait)
			r.feed.Send([]byte(`{"type":"notice"}`))
		}
		r.pass(time.Hour)
		r.want(r.feed.Stats().Dials == 1, "it dialled again")
	})
	configured(t, "HTTP has no pongs, so it times out", xtest.Options{Heartbeat: 20 * time.Second}, Config{URL: "http://feed.test"}, func(r *rig) {
		r.publish(3)
		r.feed.Mute()
		r.publish(5)
		r.pass(DefaultIdleTimeout + time.Second)
		r.wantAll()
	})
	configured(t, "one that cannot replay fails if its heartbeats stop", xtest.Options{Heartbeat: 20 * time.Second}, noCursor, func(r *rig) {
		r.publish(3)
		r.pass(time.Hour)
		r.feed.Mute()
		r.publish(5)
		r.pass(DefaultStallTimeout + 10*time.Second)
		r.wantPhase(status.Failing)
		r.publish(2)
		r.wantPhase(status.Running)
		r.wantStored(r.expected(0, 3), gap(schema.GapNoPosition), r.expected(8, 10))
	})
}

func TestUnusableFramesAreNotInSync(t *testing.T) {
	opts := xtest.Options{Retention: time.Hour}
	configured(t, "", opts, Config{StallTimeout: 3 * time.Hour}, func(r *rig) {
		r.publish(3)
		r.reconfigure(Fields{ID: "a", SID: "b"})
		r.publish(5)
		r.pass(2 * time.Hour)
		r.reconfigure(Fields{})
		r.publish(2)
		r.wantStored(r.expected(0, 3), gap(schema.GapExpired), r.expected(8, 10))
	})
}

func TestSeekBackAfterTheFieldsAreCorrected(t *testing.T) {
	scenario(t, "", xtest.Options{Faults: xtest.Faults{Repeats: 2}}, func(r *rig) {
		r.publish(3)
		r.reconfigure(Fields{Type: "a"})
		r.publish(5)
		r.reconfigure(Fields{})
		r.stop()
		r.want(r.source.Seek(r.stream.Open(), r.feed.Log()[2].SID) == nil, "Seek failed")
		r.outage(0)
		r.wantAll()
	})
}

func TestOldEventTimesAreNoExpiry(t *testing.T) {
	for _, age := range []time.Duration{59 * time.Minute, 62 * time.Minute, 90 * time.Minute, 1000 * time.Hour} {
		scenario(t, age.String(), xtest.Options{Retention: time.Hour, ReplayLimit: 50, FrameSize: 200}, func(r *rig) {
			for range 900 { // too busy for a pause to show that the source is in sync
				r.feed.PublishOld(1, age)
				r.pass(8 * time.Second)
			}
			r.kill()
			r.feed.PublishOld(120, age)
			r.pass(5 * time.Minute)
			r.outage(0)
			r.wantAll()
		})
	}
}

func TestDeletionIsStoredOnce(t *testing.T) {
	scenario(t, "", xtest.Options{}, func(r *rig) {
		r.feed.PublishDeleted()
		r.publishRaw(`{"id":"unseen","sid":"$SID","type":"tweet.delete"}`)
		r.pass(time.Millisecond)
		r.kill()
		r.publishRaw(`{"id":"ev1","sid":"$SID","type":"tweet.deleted"}`)
		r.publishRaw(`{"id":"unseen","sid":"$SID","type":"tweet.create"}`)
		r.outage(0)
		var got []string
		for _, e := range decoded[schema.XEvent](r, "") {
			got = append(got, fmt.Sprint(e.ID, " ", e.Data.First))
		}
		r.want(strings.Join(got, ", ") == "ev1:create true, ev1:delete false, unseen:delete false", "stored %q", got)
	})
}
