package x

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/resume"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

var newest = xtest.Faults{Replay: xtest.Newest}

func TestBacklogPastTheLimit(t *testing.T) {
	for name, opts := range map[string]xtest.Options{
		"oldest, then live":                {},
		"oldest, then close":               {Faults: xtest.Faults{Replay: xtest.OldestThenClose, OneSocket: 429}},
		"stalls with an unseen clock skew": {ClockAhead: time.Hour, NoDate: true, Faults: xtest.Faults{Stall: 3 * time.Second, StallAfter: 1200}},
	} {
		opts.FrameSize = 200
		scenario(t, name, opts, func(r *rig) {
			r.publish(3)
			r.stop()
			r.publish(20_000)
			r.start()
			// Only stalls take time: paging never waits on a backoff.
			r.pass(5*opts.Faults.Stall + time.Millisecond)
			r.wantAll()
			stats := r.feed.Stats()
			r.want(stats.Limited == 4 && stats.Dials == 6, "want 4 cut replays in 6 dials")
			r.want(opts.Faults.Stall == 0 || stats.Stalls == 4, "want 4 stalls")
		})
	}
	scenario(t, "newest", xtest.Options{Faults: newest}, func(r *rig) {
		r.publish(3)
		r.outage(20_000)
		r.publish(2)
		r.wantStored(r.expected(0, 3), gap(schema.GapReplayLimit), r.expected(15_003, 20_005))
		got, log := decoded[schema.Gap](r, schema.KindX.GapType())[0].Data, r.feed.Log()
		r.want(got.After == log[2].SID && got.Before == log[15_003].SID, "the gap is %+v", got)
	})
}

func TestOldestFirstLosesNothing(t *testing.T) {
	stall := func(d time.Duration, after int) xtest.Faults { return xtest.Faults{Stall: d, StallAfter: after} }
	for name, opts := range map[string]xtest.Options{
		"plain":                  {},
		"hello and heartbeats":   {Hello: true, Heartbeat: 300 * time.Millisecond},
		"closing":                {Faults: xtest.Faults{Replay: xtest.OldestThenClose}},
		"odd sids":               {OddSIDs: true},
		"no times":               {NoTimes: true, Faults: stall(9*time.Second, 1)},
		"long stall":             {Faults: stall(15*time.Second, 1)},
		"clock ahead":            {ClockAhead: time.Minute, Faults: stall(2*time.Second, 1)},
		"clock just ahead":       {ClockAhead: 900 * time.Millisecond, NoDate: true, Faults: stall(1500*time.Millisecond, 1)},
		"clock ahead, no date":   {ClockAhead: time.Minute, NoDate: true, Faults: stall(2*time.Second, 0)},
		"clock behind":           {ClockAhead: -time.Minute, Faults: stall(2*time.Second, 1)},
		"repeats beside it":      {Faults: xtest.Faults{Repeats: 12, FreeRepeats: true}},
		"repeats that use it":    {Faults: xtest.Faults{Repeats: 9}},
		"one socket, close 1008": {Faults: xtest.Faults{OneSocket: 1008}},
	} {
		for _, limit := range []int{1, 2, 10} {
			for _, backlog := range []int{limit - 1, limit, limit + 1, 4*limit + 1} {
				if opts.ReplayLimit = limit; opts.Faults.Repeats >= limit && !opts.Faults.FreeRepeats {
					continue // see TestReplayFullOfRepeats
				}
				scenario(t, fmt.Sprintf("%s/limit %d/backlog %d", name, limit, backlog), opts, func(r *rig) {
					r.publish(15)
					r.outage(backlog)
					r.pass(time.Duration(4*backlog) * opts.Faults.Stall)
					r.publish(3)
					r.pass(time.Minute + 12*opts.Faults.Stall)
					r.wantAll()
					stats := r.feed.Stats()
					r.want(backlog < limit || stats.Limited > 0, "the limit never applied")
					r.want(opts.Faults.Repeats == 0 || stats.Repeats > 0, "nothing was repeated")
					r.want(opts.Faults.Stall == 0 || limit == 1 || backlog == 0 || stats.Stalls > 0, "nothing stalled")
				})
			}
		}
	}
}

func TestNewestFirst(t *testing.T) {
	for _, limit := range []int{1, 2, 10} {
		opts := xtest.Options{ReplayLimit: limit, Hello: true, Faults: newest}
		scenario(t, fmt.Sprint("under limit ", limit), opts, func(r *rig) {
			r.publish(3)
			r.outage(limit - 1)
			r.publish(1)
			r.pass(time.Second)
			r.wantAll()
		})
		scenario(t, fmt.Sprint("over limit ", limit), opts, func(r *rig) {
			r.publish(3)
			r.outage(limit + 1)
			r.publish(1)
			r.pass(time.Minute)
			r.wantStored(r.expected(0, 3), gap(schema.GapReplayLimit), r.expected(4, r.feed.Len()))
		})
	}
	scenario(t, "behind repeats", xtest.Options{ReplayLimit: 10, Faults: xtest.Faults{Replay: xtest.Newest, Repeats: 3}}, func(r *rig) {
		r.publish(5)
		r.outage(20)
		r.wantStored(r.expected(0, 5), gap(schema.GapReplayLimit), r.expected(18, 25))
	})
	scenario(t, "one gap for each outage", xtest.Options{ReplayLimit: 10, Faults: newest}, func(r *rig) {
		r.publish(5)
		r.outage(20)
		r.outage(20)
		r.wantStored(r.expected(0, 5), gap(schema.GapReplayLimit), r.expected(15, 25), gap(schema.GapReplayLimit), r.expected(35, 45))
	})
}

func TestReplayFullOfRepeats(t *testing.T) {
	scenario(t, "repeats", xtest.Options{ReplayLimit: 10, Faults: xtest.Faults{Repeats: 10}}, func(r *rig) {
		r.publish(15)
		r.outage(5)
		r.publish(1)
		r.pass(time.Second)
		r.wantStored(r.expected(0, 15), gap(schema.GapReplayLimit), r.expected(20, 21))
	})
	scenario(t, "frames with no sid", xtest.Options{ReplayLimit: 10}, func(r *rig) {
		r.publish(3)
		r.stop()
		for i := range 10 {
			r.publishRaw(fmt.Sprint("garbage ", i))
		}
		r.outage(5)
		r.publish(1)
		r.pass(time.Second)
		r.wantStored(r.expected(0, 3), gap(schema.GapReplayLimit), r.expected(18, 19))
	})
}

func TestDroppedFramesUseUpTheLimit(t *testing.T) {
	scenario(t, "", xtest.Options{ReplayLimit: 10}, func(r *rig) {
		r.publish(3)
		r.stop()
		for range 25 {
			r.publishRaw(`{"sid":"$SID","type":"no.id"}`)
		}
		for range 25 { // the same create, at new positions
			r.publishRaw(`{"id":"ev1","sid":"$SID","type":"tweet.create"}`)
		}
		for i := range 8 {
			r.publishRaw(`{"type":"heartbeat"}`)
			r.publishRaw(fmt.Sprint("garbage ", i))
			r.feed.PublishStale()
		}
		r.outage(15)
		r.wantAll()
		rejected := decoded[schema.Rejected](r, schema.KindX.RejectedType())
		r.want(len(rejected) == 33, "%d rejections, want 33", len(rejected))
	})
}

func TestLastFramesWereDropped(t *testing.T) {
	for name, end := range map[string]func(*rig){"stopped": (*rig).stop, "killed": (*rig).kill} {
		scenario(t, name, xtest.Options{ReplayLimit: 10, Faults: newest}, func(r *rig) {
			for _, last := range []func(){r.feed.PublishStale, func() { r.publishRaw(`{"sid":"$SID"}`) }, func() { r.publishRaw("?") }} {
				r.feed.PublishStale()
				last()
				r.pass(time.Millisecond)
				end(r)
				r.outage(2)
			}
			r.wantAll()
		})
	}
}

func TestStallAfterAForgottenStaleFrame(t *testing.T) {
	scenario(t, "", xtest.Options{Faults: xtest.Faults{Stall: 2 * time.Second, StallAfter: 1}}, func(r *rig) {
		r.feed.PublishStale()
		r.publish(1)
		r.kill()
		r.outage(2)
		r.wantAll()
		r.want(r.feed.Stats().Stalls == 1, "nothing stalled")
	})
}

func TestResentFromBeforeTheStart(t *testing.T) {
	for _, stored := range []int{1, 2} {
		scenario(t, fmt.Sprint(stored, " stored"), xtest.Options{Faults: xtest.Faults{Repeats: 5}}, func(r *rig) {
			r.stop()
			r.publish(10)
			r.stream.LoseCheckpoints()
			r.start()
			r.publish(stored)
			r.outage(3)
			r.wantStored(r.expected(10, r.feed.Len()))
			r.want(r.feed.Stats().Repeats == 5, "want 5 repeats")
		})
	}
}

func TestAnchorRepeatedBehindNewEvents(t *testing.T) {
	resume := func(r *rig, stored, missed int) {
		r.publish(stored)
		r.stop()
		r.publish(missed)
		r.start()
		r.feed.Send(r.feed.Frame(stored - 1))
		r.pass(time.Minute)
	}
	scenario(t, "no previous frame", xtest.Options{}, func(r *rig) {
		resume(r, 1, 5)
		r.wantAll()
	})
	scenario(t, "newest first, no times", xtest.Options{ReplayLimit: 10, NoTimes: true, Faults: newest}, func(r *rig) {
		resume(r, 3, 20)
		r.wantStored(r.expected(0, 3), gap(schema.GapReplayLimit), r.expected(13, 23))
	})
}

func TestOldRepeatLeavesThePosition(t *testing.T) {
	scenario(t, "", xtest.Options{}, func(r *rig) {
		r.publish(10)
		r.feed.Send(r.feed.Frame(2))
		r.pass(time.Second)
		r.outage(3)
		r.wantAll()
	})
}

func TestRetention(t *testing.T) {
	for _, retention := range []time.Duration{2 * time.Second, time.Hour} {
		for name, opts := range map[string]xtest.Options{"times": {}, "no times": {NoTimes: true}} {
			opts.Retention, opts.ReplayLimit, name = retention, 10, fmt.Sprint(retention, "/", name)
			scenario(t, name+"/away for longer", opts, func(r *rig) {
				r.publish(3)
				r.stop()
				r.publish(5)
				r.pass(retention + time.Second)
				r.outage(25)
				r.wantStored(r.expected(0, 3), gap(schema.GapExpired), r.expected(8, 33))
				r.want(r.feed.Stats().Expired > 0, "nothing expired")
			})
			scenario(t, name+"/nothing left", opts, func(r *rig) {
				r.publish(3)
				r.stop()
				r.pass(retention + time.Second)
				r.outage(0)
				r.wantStored(r.expected(0, 3), gap(schema.GapExpired))
				r.kill()
				r.outage(2)
				r.wantStored(r.expected(0, 3), gap(schema.GapExpired), r.expected(3, 5))
			})
			scenario(t, name+"/quiet, then killed", opts, func(r *rig) {
				r.publish(3)
				r.pass(3 * retention)
				r.kill()
				r.pass(retention / 2)
				r.outage(5)
				r.wantAll()
			})
		}
	}
	scenario(t, "a quiet day saves little", xtest.Options{Heartbeat: 20 * time.Second}, func(r *rig) {
		r.publish(5000)
		r.pass(time.Minute)
		before := r.stream.SavedBytes()
		r.pass(25 * time.Hour)
		r.want(r.stream.SavedBytes()-before < 50_000, "%d bytes saved", r.stream.SavedBytes()-before)
		r.feed.Drop()
		r.publish(2)
		r.pass(time.Second)
		r.wantAll()
	})
}

func TestRestOfAnExpiredBacklogExpires(t *testing.T) {
	scenario(t, "", xtest.Options{ReplayLimit: 10, Retention: time.Hour}, func(r *rig) {
		r.publish(3)
		r.stop()
		for range 70 {
			r.publish(1)
			r.pass(time.Minute)
		}
		// The provider goes down after the first page of what is left.
		r.feed.SetFaults(xtest.Faults{Stall: time.Second})
		r.start()
		r.feed.SetFaults(xtest.Faults{Refuse: http.StatusServiceUnavailable})
		r.pass(30*time.Minute + 30*time.Second)
		r.stop()
		r.feed.SetFaults(xtest.Faults{})
		r.outage(0)
		r.wantStored(r.expected(0, 3), gap(schema.GapExpired), r.expected(14, 24), gap(schema.GapExpired), r.expected(44, 73))
	})
}

func TestCursorRefused(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusGone} {
		scenario(t, fmt.Sprint(status), xtest.Options{Faults: xtest.Faults{RefuseCursor: status}}, func(r *rig) {
			r.publish(3)
			r.outage(5)
			r.outage(0)
			r.publish(2)
			r.wantStored(r.expected(0, 3), gap(schema.GapCursorRefused), r.expected(8, 10))
			r.want(r.feed.Stats().CursorRefused == resume.MaxRefusals, "want %d refusals", resume.MaxRefusals)
		})
	}
	scenario(t, "every dial is refused, so the cursor is kept", xtest.Options{}, func(r *rig) {
		r.publish(3)
		r.feed.SetFaults(xtest.Faults{Refuse: http.StatusBadRequest})
		r.outage(5)
		r.want(r.feed.Stats().Refused > 2*resume.MaxRefusals, "too few refusals")
		r.feed.SetFaults(xtest.Faults{})
		r.outage(0)
		r.wantAll()
	})
}

func TestCursorOutlastsAFeedThatRefusesEveryDial(t *testing.T) {
	for refused := resume.MaxRefusals + 1; refused <= 2*(resume.MaxRefusals+1); refused++ {
		scenario(t, fmt.Sprint(refused, " refused"), xtest.Options{}, func(r *rig) {
			r.publish(3)
			r.feed.SetFaults(xtest.Faults{Refuse: http.StatusBadRequest})
			r.feed.Drop()
			r.publish(5)
			for r.feed.Stats().Refused < refused {
				r.pass(10 * time.Millisecond)
			}
			r.feed.SetFaults(xtest.Faults{})
			r.pass(time.Minute)
			r.wantAll()
		})
	}
}

func TestNoPosition(t *testing.T) {
	scenario(t, "", xtest.Options{}, func(r *rig) {
		r.kill()
		r.outage(3)
		r.feed.Drop()
		r.pass(time.Second)
		r.publish(2)
		r.wantStored(gap(schema.GapNoPosition), r.expected(3, 5))
	})
}

func TestSeek(t *testing.T) {
	seek := func(r *rig, index int) {
		r.stop()
		r.want(r.source.Seek(r.stream.Open(), r.feed.Log()[index].SID) == nil, "Seek failed")
		r.outage(0)
	}
	for name, opts := range map[string]xtest.Options{"times": {}, "no times": {NoTimes: true}, "repeats": {Faults: xtest.Faults{Repeats: 3}}} {
		opts.ReplayLimit = 10
		scenario(t, name+"/forward", opts, func(r *rig) {
			r.publish(3)
			r.stop()
			r.publish(57)
			seek(r, 19)
			full := 30 - opts.Faults.Repeats // where the unverified replay reaches the limit
			r.wantStored(r.expected(0, 3), r.expected(20, full), gap(schema.GapReplayLimit), r.expected(full, 60))
		})
		scenario(t, name+"/back", opts, func(r *rig) {
			r.publish(50)
			r.stop()
			r.publish(5)
			seek(r, 4)
			r.wantStored(r.expected(0, 50), gap(schema.GapReplayLimit), r.expected(50, 55))
		})
		opts.Faults.Replay = xtest.Newest
		scenario(t, name+"/newest first", opts, func(r *rig) {
			r.stop()
			r.publish(60)
			seek(r, 19)
			r.wantStored(r.expected(50+opts.Faults.Repeats, 60), gap(schema.GapReplayLimit))
			got, log := decoded[schema.Gap](r, schema.KindX.GapType())[0].Data, r.feed.Log()
			r.want(got.After == log[19].SID && got.Before == log[50+opts.Faults.Repeats].SID, "the gap is %+v", got)
		})
		scenario(t, name+"/newest first, within the limit", opts, func(r *rig) {
			r.stop()
			r.publish(25)
			seek(r, 19)
			r.wantStored(r.expected(20, 25))
		})
	}
}

func TestSavesWhilePaging(t *testing.T) {
	// With no times and no pause, every socket ends at the limit, within a second.
	scenario(t, "", xtest.Options{ReplayLimit: 50, NoTimes: true}, func(r *rig) {
		r.publish(3)
		r.feed.Drop()
		r.flow(100, 10*time.Second)
		saved, dials := r.stream.SavedBytes(), r.feed.Stats().Dials
		r.flow(100, 10*time.Second)
		r.want(r.feed.Stats().Dials > dials+10, "it is not paging")
		r.want(r.stream.SavedBytes() > saved, "nothing was saved")
		r.wantAll()
	})
}

func TestRedialsStop(t *testing.T) {
	settled := func(r *rig, perSecond int) {
		dials := r.feed.Stats().Dials
		r.flow(perSecond, 20*time.Second)
		r.want(r.feed.Stats().Dials == dials, "still redialling after %d dials", dials)
		r.wantAll()
	}
	scenario(t, "no replay on a first dial", xtest.Options{ReplayLimit: 10}, func(r *rig) { settled(r, 20) })
	for name, opts := range map[string]xtest.Options{"": {}, "clock ahead": {ClockAhead: time.Hour}, "clock behind": {ClockAhead: -time.Hour}, "no times": {NoTimes: true}} {
		opts.ReplayLimit, opts.Heartbeat = 50, 700*time.Millisecond
		scenario(t, "after a pause/"+name, opts, func(r *rig) {
			r.publish(3)
			r.stop()
			r.start()
			if r.pass(2 * time.Second); opts.NoTimes {
				r.pass(resume.LongPause)
			}
			settled(r, 20)
		})
	}
	for name, opts := range map[string]xtest.Options{"": {}, "clock ahead": {ClockAhead: time.Hour}, "no date": {ClockAhead: time.Hour, NoDate: true}} {
		opts.ReplayLimit = 50
		scenario(t, "too busy to pause/"+name, opts, func(r *rig) {
			r.publish(3)
			r.feed.Drop()
			r.flow(20, resume.PaceTime+10*time.Second)
			r.want(r.feed.Stats().Dials > 10, "the limit was passed with no proof")
			settled(r, 20)
		})
	}
}
