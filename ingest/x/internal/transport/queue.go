package transport

import "sync"

// The queue holds one batch while the one before it is being decoded.
const (
	maxBatchFrames = 500
	maxBatchBytes  = 128 << 10
	// A frame above bigFrame is not copied: the reader waits until it is released.
	bigFrame = 1 << 20
)

// A queue carries frames from a connection's reader to one consumer, which takes
// all that are waiting at once. A full queue blocks the reader.
type queue struct {
	// ready has a value when take has something to return.
	ready chan struct{}

	mu             sync.Mutex
	room           sync.Cond
	filling, taken batch
	err            error
	discarding     bool
}

type batch struct {
	frames []Frame
	bytes  []byte
	big    bool
}

func newQueue() *queue {
	q := &queue{ready: make(chan struct{}, 1)}
	q.room.L = &q.mu
	return q
}

// push adds a frame. The caller may reuse its data afterwards.
func (q *queue) push(f Frame) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := &q.filling
	for !q.discarding && (len(b.frames) >= maxBatchFrames || len(b.bytes) >= maxBatchBytes) {
		q.room.Wait()
	}
	if q.discarding {
		return
	}
	b.big = len(f.Data) > bigFrame
	if !b.big {
		b.bytes = append(b.bytes, f.Data...)
		f.Data = b.bytes[len(b.bytes)-len(f.Data):]
	}
	b.frames = append(b.frames, f)
	if len(b.frames) == 1 {
		q.signal()
	}
	for !q.discarding && (b.big || q.taken.big) {
		q.room.Wait()
	}
}

// end says why no more frames will come.
func (q *queue) end(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = err
	q.signal()
}

func (q *queue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// take returns the waiting frames, which are valid until release, and an error
// if they are the last.
func (q *queue) take() ([]Frame, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.filling, q.taken = q.taken, q.filling
	q.room.Signal()
	return q.taken.frames, q.err
}

// release must follow each take.
func (q *queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	clear(q.taken.frames)
	q.taken = batch{frames: q.taken.frames[:0], bytes: q.taken.bytes[:0]}
	q.room.Signal()
}

// discard drops all later frames, so that the reader never blocks again.
func (q *queue) discard() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.discarding = true
	q.room.Signal()
}
