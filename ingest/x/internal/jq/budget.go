package jq

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"
)

// The limits of one run. A loop of ordinary steps reaches maxSteps in a fraction
// of a second. maxTime is for steps that are slow in themselves.
const (
	maxSteps  = 10_000_000
	maxTime   = 2 * time.Second
	maxMemory = 64 << 20
)

const (
	// stepsPerCheck applies until the first sample. After it every step is
	// checked, because a program can double its memory in a few.
	stepsPerCheck = 32
	// sampleInterval keeps ordinary runs, which take microseconds, from measuring the heap at all.
	sampleInterval = time.Millisecond
	// maxCharge is the most time charged between two samples, so that a
	// process that was paused does not reject the value that it had in hand.
	maxCharge = maxTime / 4
)

var (
	errTooManySteps  = fmt.Errorf("the program did not end within %d steps", maxSteps)
	errTooSlow       = fmt.Errorf("the program did not end within %s", maxTime)
	errTooMuchMemory = fmt.Errorf("the program used more than %d MiB", maxMemory>>20)
)

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// A budget is the context of one run. gojq has no limits of its own, but it
// calls Done before each step, so that is where they are checked. It needs no
// timer or goroutine, and must not be shared.
type budget struct {
	context.Context
	steps      int
	lastSample time.Time
	spent      time.Duration
	// leastHeap is the smallest sample of the heap, or zero until the first.
	leastHeap uint64
	err       error
}

func newBudget() budget {
	return budget{Context: context.Background(), lastSample: time.Now()}
}

// Done returns a closed channel once a limit is passed, and nil until then.
func (b *budget) Done() <-chan struct{} {
	b.steps++
	if b.err == nil && (b.isLong() || b.steps%stepsPerCheck == 0) {
		b.err = b.check()
	}
	if b.err != nil {
		return closed
	}
	return nil
}

// isLong reports whether the run has lasted long enough for a sample.
func (b *budget) isLong() bool { return b.leastHeap != 0 }

// Err names the limit that was passed.
func (b *budget) Err() error { return b.err }

func (b *budget) check() error {
	if b.steps >= maxSteps {
		return errTooManySteps
	}
	elapsed := time.Since(b.lastSample)
	if elapsed < sampleInterval {
		return nil
	}
	b.spent += min(elapsed, maxCharge)
	if b.spent > maxTime {
		return errTooSlow
	}
	if b.heapOutgrown() {
		return errTooMuchMemory
	}
	b.lastSample = time.Now()
	return nil
}

// heapOutgrown measures the whole process, since Go does not count memory by
// goroutine. It collects before it says yes, so that garbage is not blamed.
func (b *budget) heapOutgrown() bool {
	heap := heapBytes()
	if b.leastHeap == 0 || heap < b.leastHeap {
		b.leastHeap = heap
	}
	if heap <= b.leastHeap+maxMemory {
		return false
	}
	runtime.GC()
	return heapBytes() > b.leastHeap+maxMemory
}

func heapBytes() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
