package x

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

// Under an oldest-first limit, no mix of faults may lose, repeat or reorder anything.
func TestRandomFaults(t *testing.T) {
	fired := map[string]int{"filtered": 0}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			limit := rapid.SampledFrom([]int{10, 25, 5000}).Draw(t, "limit")
			r := newRig(t, xtest.Options{
				Seed: rapid.Uint64().Draw(t, "seed"), ReplayLimit: limit, FrameSize: 200,
				Hello: rapid.Bool().Draw(t, "hello"), NoTimes: rapid.Bool().Draw(t, "no times"), NoDate: rapid.Bool().Draw(t, "no date"),
				ClockAhead:  rapid.SampledFrom([]time.Duration{0, time.Hour, -time.Hour}).Draw(t, "clock"),
				ControlSIDs: rapid.Bool().Draw(t, "control sids"), Heartbeat: rapid.SampledFrom([]time.Duration{0, 25 * time.Second}).Draw(t, "heartbeat"),
			}, Config{
				URL: rapid.SampledFrom([]string{"ws://feed.test", "ws://feed.test", "http://feed.test"}).Draw(t, "url"),
				JQ:  rapid.SampledFrom([]string{"", noisePrograms["filtered"]}).Draw(t, "jq"), StallTimeout: 2 * time.Minute,
			})
			r.start()
			r.publish(2)
			bad := 0
			for range rapid.IntRange(5, 30).Draw(t, "steps") {
				n := rapid.IntRange(0, 40).Draw(t, "n")
				switch rapid.IntRange(0, 17).Draw(t, "step") {
				case 0:
					r.feed.SetFaults(xtest.Faults{
						Replay: xtest.Replay(n % 2), Repeats: n % 5, FreeRepeats: n%3 == 0, StallAfter: n % 7,
						Stall: time.Duration(n%4) * time.Second, OneSocket: []int{0, 429, 1008}[n%3],
					})
				case 1:
					r.stream.CrashAfter(n)
				case 2:
					r.kill()
					r.stream.LoseTail(min(n, r.stream.Len()-2))
					r.start()
				case 3:
					r.kill()
					r.stream.LoseCheckpoints()
					r.start()
				case 4:
					r.feed.Drop()
				case 5:
					r.feed.Freeze()
				case 6:
					r.feed.PublishStale()
				case 7:
					bad++
					r.publishRaw(`{"sid":"$SID","id":"x","type":">"}`)
				case 8:
					bad++
					r.publishRaw(fmt.Sprint("garbage ", bad))
					r.feed.Publish(1)
				case 9:
					r.pass(time.Duration(n*n) * 50 * time.Millisecond)
				case 10:
					r.stop()
					r.publish(3 * n)
					r.start()
				case 11: // replays start up to several limits before the cursor
					r.feed.SetFaults(xtest.Faults{Block: 1 + n*3})
				case 12:
					r.feed.Mute()
				case 13:
					r.feed.PublishDeleted()
				case 14:
					r.feed.PublishOld(n%4, time.Duration(n)*2*time.Hour)
				case 15: // every dial is refused for a while, so the cursor must be kept
					r.feed.SetFaults([]xtest.Faults{{RefuseKey: true, RefusalDelay: time.Duration(n) * 100 * time.Millisecond}, {Refuse: 404}, {Refuse: 500}}[n%3])
					r.feed.Drop()
					r.publish(n)
					r.pass(time.Duration(n) * time.Second)
					r.feed.SetFaults(xtest.Faults{})
				case 16:
					bad++
					r.feed.PublishUnmapped()
					r.feed.Publish(1)
				case 17:
					if r.source.program != nil {
						run := n % (limit / 2) // after a longer one, a lost checkpoint leaves a replay unverified
						r.publishMany(run, noise)
						r.feed.Publish(1)
						fired["filtered"] += run
					}
				}
				r.publish(n % 16)
			}
			r.pass(20 * time.Minute)
			r.stop()

			r.wantAll()
			rejected := decoded[schema.Rejected](r, schema.KindX.RejectedType())
			r.want(len(rejected) == bad, "%d rejections, want %d", len(rejected), bad)
			seen := map[string]bool{}
			for _, e := range decoded[schema.XEvent](r, "") {
				r.want(e.Data.First != seen[e.Subject], "%s has first = %t", e.ID, e.Data.First)
				seen[e.Subject] = true
			}
			s := r.feed.Stats()
			for fault, n := range map[string]int{
				"crash": r.crashes, "limit": s.Limited, "repeats": s.Repeats, "stall": s.Stalls, "freeze": s.Frozen,
				"busy": s.Busy, "mute": s.Muted, "refused key": s.KeyRefused, "refused dial": s.Refused,
				"unmapped": s.Unmapped, "far replay": s.FarReplays, "control sid": s.ControlSIDs, "outdated": s.Outdated,
			} {
				fired[fault] += n
			}
		})
	})
	wantAllFired(t, fired)
}

func wantAllFired(t *testing.T, fired map[string]int) {
	t.Helper()
	t.Logf("faults: %v", fired)
	for fault, n := range fired {
		if n == 0 {
			t.Errorf("the fault %q never fired", fault)
		}
	}
}

// Whatever makes events unreachable gets one gap in their place, and the rest are stored.
func TestRandomLosses(t *testing.T) {
	fired := map[string]int{"wipe": 0, "refused cursor": 0, "seek": 0, "unusable": 0}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig(t, xtest.Options{
				Seed: rapid.Uint64().Draw(t, "seed"), FrameSize: 200, CounterSIDs: true, CreatesOnly: true, Retention: time.Hour,
				Hello: rapid.Bool().Draw(t, "hello"), NoTimes: rapid.Bool().Draw(t, "no times"),
			}, Config{})
			r.start()
			var want [][]string
			wiped := 0
			for range rapid.IntRange(1, 4).Draw(t, "losses") {
				from := r.feed.Len()
				r.publish(rapid.IntRange(2, 20).Draw(t, "before"))
				r.pass(time.Second)
				end := r.feed.Len()
				want = append(want, r.expected(from, end))
				rapid.SampledFrom([]func(){r.stop, r.kill}).Draw(t, "end")()

				n := rapid.IntRange(1, 10).Draw(t, "n")
				fault := rapid.SampledFrom([]string{"refused cursor", "wipe", "seek", "unusable"}).Draw(t, "fault")
				switch fault {
				case "refused cursor":
					refusal := rapid.SampledFrom([]int{404, 410, 500, 1008, 4400, xtest.ErrorFrame}).Draw(t, "refusal")
					r.feed.SetFaults(xtest.Faults{RefuseCursor: refusal})
					r.outage(n)
					r.feed.SetFaults(xtest.Faults{})
					want = append(want, gap(schema.GapCursorRefused))
				case "wipe":
					r.feed.Wipe()
					known := end - wiped
					wiped = end
					r.outage(known + n)
					want = append(want, gap(schema.GapLogReset), r.expected(end+known-1, r.feed.Len()))
				case "seek": // frames are rejected, and read again under a corrected map, so none is lost
					r.reconfigure(Fields{Type: "missing"})
					r.publish(n)
					r.wantStored(want...)
					r.reconfigure(Fields{})
					r.stop()
					r.want(r.source.Seek(r.stream.Open(), r.feed.Log()[end-1].SID) == nil, "Seek failed")
					r.outage(0)
					want = append(want, r.expected(end, end+n))
				case "unusable": // frames expire while the map misses their sids
					r.reconfigure(Fields{ID: "missing", SID: "missing"})
					r.publish(n)
					r.pass(70 * time.Minute)
					r.reconfigure(Fields{})
					want = append(want, gap(schema.GapExpired))
				}
				fired[fault]++ // its gap, or its late records, show that it fired
			}
			r.wantStored(want...)
		})
	})
	wantAllFired(t, fired)
}

// Each kind of gap is announced once, wherever a crash falls.
func TestCrashAtEveryWrite(t *testing.T) {
	for _, c := range []struct {
		name   string
		faults xtest.Faults
		stored int
		away   time.Duration
		want   func(r *rig) [][]string
	}{
		{"newest", newest, 3, 0, func(r *rig) [][]string {
			return [][]string{r.expected(0, 3), gap(schema.GapReplayLimit), r.expected(13, 23)}
		}},
		{"expired", xtest.Faults{}, 3, 25 * time.Hour, func(r *rig) [][]string {
			if r.recoveredAt == 5 { // one event past the gap: the next replay has no overlap frame, and is full
				return [][]string{r.expected(0, 3), gap(schema.GapExpired), r.expected(3, 14), gap(schema.GapReplayLimit), r.expected(14, 23)}
			}
			return [][]string{r.expected(0, 3), gap(schema.GapExpired), r.expected(3, 23)}
		}},
		{"refused", xtest.Faults{RefuseCursor: 410}, 3, 0, func(r *rig) [][]string {
			return [][]string{r.expected(0, 3), gap(schema.GapCursorRefused)}
		}},
		{"refused by a close code", xtest.Faults{RefuseCursor: 4400}, 3, 0, func(r *rig) [][]string {
			return [][]string{r.expected(0, 3), gap(schema.GapCursorRefused)}
		}},
		{"no position", xtest.Faults{}, 0, 0, func(*rig) [][]string { return [][]string{gap(schema.GapNoPosition)} }},
		{"one record, oldest", xtest.Faults{}, 1, 0, func(r *rig) [][]string {
			return [][]string{r.expected(0, 11), gap(schema.GapReplayLimit), r.expected(11, 21)}
		}},
	} {
		for writes, crashed := 0, true; crashed; writes++ {
			scenario(t, fmt.Sprint(c.name, "/", writes), xtest.Options{ReplayLimit: 10, Faults: c.faults}, func(r *rig) {
				r.publish(c.stored)
				r.stop()
				r.pass(c.away)
				r.stream.CrashAfter(writes)
				r.outage(20)
				crashed = r.crashes > 0
				r.want(crashed || writes > 1, "no crash")
				r.wantStored(c.want(r)...)
			})
			crashed = crashed && writes < 40
		}
	}
	for writes := range 14 {
		scenario(t, fmt.Sprint("one record, newest/", writes), xtest.Options{ReplayLimit: 10, Faults: newest}, func(r *rig) {
			r.publish(1)
			r.stop()
			r.stream.CrashAfter(writes)
			r.outage(20)
			events, gaps := decoded[schema.XEvent](r, ""), decoded[schema.Gap](r, schema.KindX.GapType())
			r.want(r.crashes == 1 && len(events) == 11 && len(gaps) == 1, "%d crashes, and stored %q", r.crashes, r.stored())
		})
	}
}
