package x

import (
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

// These test frames that use up the provider's replay limit and become no event.

var noisePrograms = map[string]string{
	"filtered": `select(.type != "noise")`,
	"rejected": `if .type == "noise" then error("unwanted") end`,
}

const (
	noise           = `{"id":"n$SID","sid":"$SID","type":"noise"}`
	noiseWithoutSID = `{"id":"n$SID","type":"noise"}`
)

func (r *rig) publishMany(n int, frame string) {
	for range n {
		r.publishRaw(frame)
	}
}

func TestFramesWithoutOutputMoveThePosition(t *testing.T) {
	opts := xtest.Options{ReplayLimit: 50}
	for name, program := range noisePrograms {
		configured(t, name+", in an outage", opts, Config{JQ: program}, func(r *rig) {
			r.publish(3)
			r.stop()
			r.publishMany(120, noise)
			r.outage(10)
			r.want(r.feed.Stats().Limited >= 2, "no replay was cut")
			r.wantAll()
		})
		configured(t, name+", before a crash", opts, Config{JQ: program}, func(r *rig) {
			r.publish(2)
			r.publishMany(120, noise)
			r.publish(1)
			r.kill()
			r.outage(3)
			r.wantAll()
		})
	}
}

func TestLostCheckpointAfterManyFilteredFrames(t *testing.T) {
	for name, replay := range map[string]xtest.Replay{"then live": xtest.OldestThenLive, "then close": xtest.OldestThenClose} {
		opts := xtest.Options{ReplayLimit: 50, Faults: xtest.Faults{Replay: replay}}
		configured(t, name, opts, Config{JQ: noisePrograms["filtered"]}, func(r *rig) {
			r.publish(2)
			r.publishMany(120, noise)
			r.publish(1)
			r.kill()
			r.stream.LoseCheckpoints()
			r.outage(3)
			r.publish(1)
			r.pass(time.Minute)
			r.want(r.feed.Stats().Limited > 0, "no replay was cut")
			r.wantAll()
		})
	}
}

func TestReplayFullOfFramesWithoutSIDsIsAGap(t *testing.T) {
	opts := xtest.Options{ReplayLimit: 50, CreatesOnly: true}
	for name, program := range noisePrograms {
		configured(t, name, opts, Config{JQ: program}, func(r *rig) {
			r.publish(3)
			r.stop()
			r.publishMany(60, noiseWithoutSID)
			r.outage(10)
			r.publishMany(1, noiseWithoutSID)
			r.publish(1)
			r.pass(time.Second)
			r.wantStored(r.expected(0, 3), gap(schema.GapReplayLimit), r.expected(74, 75))
		})
	}
}
