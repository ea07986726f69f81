package x

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
)

const (
	// Fewer frames than framesPerWorker take less time than waking a thread.
	framesPerWorker = 16
	// A frame's values and outputs can be far larger than the frame. These two
	// bound what is in memory at once.
	maxPredecodedFrame = 64 << 10
	maxPredecodedBytes = 4 << 20
)

// A predecoder decodes a backlog of frames on several cores. That pays only with a
// jq program, which takes ten times as long as all else that is done with a frame.
type predecoder struct {
	// decoders holds *decode.Decoder. A quiet feed's are collected.
	decoders sync.Pool
}

func newPredecoder(newDecoder func() *decode.Decoder) *predecoder {
	return &predecoder{decoders: sync.Pool{New: func() any { return newDecoder() }}}
}

// decode may leave any of the frames to the caller. A nil predecoder does nothing.
func (p *predecoder) decode(frames []transport.Frame) predecoded {
	workers := min(len(frames)/framesPerWorker, runtime.GOMAXPROCS(0))
	if p == nil || workers < 2 {
		return nil
	}
	job := &predecodeJob{frames: frames, items: make(predecoded, len(frames))}
	var working sync.WaitGroup
	for range workers {
		working.Go(func() {
			// After a panic the frame stays undecoded, and the caller meets and reports the same panic.
			_ = ingest.Contain(func() error {
				decoder := p.decoders.Get().(*decode.Decoder)
				job.work(decoder)
				p.decoders.Put(decoder)
				return nil
			})
		})
	}
	working.Wait()
	return job.items
}

// predecoded has the items of some frames, by the frame's index.
type predecoded [][]decode.Item

// of returns nil if frame i was not decoded.
func (p predecoded) of(i int) []decode.Item {
	if p == nil {
		return nil
	}
	return p[i]
}

// A predecodeJob hands out frames one at a time, so that a worker which loses its core holds up no others.
type predecodeJob struct {
	frames []transport.Frame
	items  predecoded
	// taken counts the frames that were handed out, and size the bytes of the items so far.
	taken, size atomic.Int64
}

func (j *predecodeJob) work(decoder *decode.Decoder) {
	for j.size.Load() < maxPredecodedBytes {
		i := int(j.taken.Add(1)) - 1
		if i >= len(j.frames) {
			return
		}
		f := j.frames[i]
		if f.Pong || len(f.Data) > maxPredecodedFrame {
			continue
		}
		items := decoder.Decode(decodable(f))
		kept := make([]decode.Item, len(items))
		for k := range items {
			kept[k] = *items[k].Clone()
			j.size.Add(int64(items[k].Size()))
		}
		j.items[i] = kept
	}
}
