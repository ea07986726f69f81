package transport

import "sync"

// The queue holds one buffer while the one before it is being decoded.
const (
	maxBufferFrames = 500
	maxBufferBytes  = 128 << 10
	// A frame above bigFrame is not copied: the reader waits until it is released.
	bigFrame = 1 << 20
)

// A queue carries frames from a connection's reader to one consumer, which takes
// all that are waiting at once. A full queue blocks the reader.
type queue struct {
	// ready has a value when take has something to return.
	ready chan struct{}

	mu   sync.Mutex
	room sync.Cond
	// filling and taken are nil while they would be empty.
	filling, taken *frameBuffer
	// lent is true while a big frame, which is in the reader's memory, is in either of them.
	lent       bool
	err        error
	discarding bool
}

type frameBuffer struct {
	frames []Frame
	bytes  []byte
}

// All feeds share their empty buffers, so that a quiet one holds none.
var emptyBuffers = sync.Pool{New: func() any { return new(frameBuffer) }}

func (b *frameBuffer) full() bool {
	return b != nil && (len(b.frames) >= maxBufferFrames || len(b.bytes) >= maxBufferBytes)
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
	for !q.discarding && q.filling.full() {
		q.room.Wait()
	}
	if q.discarding {
		return
	}
	if q.filling == nil {
		q.filling = emptyBuffers.Get().(*frameBuffer)
		q.signal()
	}
	b := q.filling
	q.lent = len(f.Data) > bigFrame
	if !q.lent {
		b.bytes = append(b.bytes, f.Data...)
		f.Data = b.bytes[len(b.bytes)-len(f.Data):]
	}
	b.frames = append(b.frames, f)
	for !q.discarding && q.lent {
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
	if q.filling == nil {
		return nil, q.err
	}
	q.taken = q.filling
	q.filling = nil
	q.room.Signal()
	return q.taken.frames, q.err
}

// release must follow each take.
func (q *queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.taken
	if b == nil {
		return
	}
	clear(b.frames)
	*b = frameBuffer{frames: b.frames[:0], bytes: b.bytes[:0]}
	emptyBuffers.Put(b)
	q.taken = nil
	if q.filling == nil { // a big frame is the last in the queue, so none is left
		q.lent = false
		q.room.Signal()
	}
}

// discard drops all later frames, so that the reader never blocks again.
func (q *queue) discard() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.discarding = true
	q.room.Signal()
}
