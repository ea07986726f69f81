package recovery

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/feedgate/feedgate/publish/internal/stream"
)

const (
	// blockSize is how many sequences are indexed together.
	blockSize = 1 << 13
	// minScan is the number of records from which a consumer is cheaper than single reads.
	minScan = 32
)

// An Index knows which sequences of a stream belong to which source. It reads
// each header once, when the first source asks about it, and each source then
// reads only its own records. So any number of recoveries together read less
// than twice the stream, and one that fails leaves its progress to the next.
//
// It takes about two bytes per record. It is safe for concurrent use, and the zero value is empty.
type Index struct {
	mu      sync.Mutex
	content *indexContent
	used    time.Time
}

type indexContent struct {
	mu     sync.Mutex
	blocks map[uint64]*block // by first sequence
	// newest is the indexed message with the highest sequence.
	newest stream.Message
}

// A block indexes blockSize sequences, from first.
type block struct {
	first uint64
	// mu is held while the block is read from the broker.
	mu sync.Mutex
	// The sequences from low up to next, which is left out, are indexed.
	low, next uint64
	// offsets has each source's sequences, less first, in ascending order.
	offsets map[string][]uint16
}

// DropIfUnused frees the index if no recovery has begun to use it for so long.
func (x *Index) DropIfUnused(idle time.Duration) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if time.Since(x.used) > idle {
		x.content = nil
	}
}

// scan visits the source's records in the range, in order.
func (x *Index) scan(ctx context.Context, s *stream.Stream, source string, r stream.Range, visit func(stream.Message) error) error {
	visitOwn := stream.OnlyFrom(source, visit)
	return x.eachBlock(ctx, s, source, r, func(sequences []uint64) error {
		for len(sequences) > 0 {
			n, dense := nextGroup(sequences)
			var err error
			if dense {
				err = s.Scan(ctx, stream.Range{First: sequences[0], Last: sequences[n-1]}, visitOwn)
			} else {
				err = s.Pick(ctx, sequences[:n], visitOwn)
			}
			if err != nil {
				return err
			}
			sequences = sequences[n:]
		}
		return nil
	})
}

// has reports whether the source has a record in the range.
func (x *Index) has(ctx context.Context, s *stream.Stream, source string, r stream.Range) (found bool, err error) {
	err = x.eachBlock(ctx, s, source, r, func(sequences []uint64) error {
		found = found || len(sequences) > 0
		return nil
	})
	return found, err
}

// nextGroup splits off the first n sequences. Either they are dense enough to
// read their whole range, or none of them is part of such a run.
func nextGroup(sequences []uint64) (n int, dense bool) {
	for n < len(sequences) {
		run := denseRun(sequences[n:])
		if run >= minScan {
			if n == 0 {
				return run, true
			}
			break
		}
		n += run
	}
	return n, false
}

// denseRun returns how many of the first sequences fill two thirds of their range.
func denseRun(sequences []uint64) int {
	n := 1
	for n < len(sequences) && 3*uint64(n+1) >= 2*(sequences[n]-sequences[0]+1) {
		n++
	}
	return n
}

// eachBlock calls use with the source's sequences in the range, a block at a time.
func (x *Index) eachBlock(ctx context.Context, s *stream.Stream, source string, r stream.Range, use func([]uint64) error) error {
	r.First = max(r.First, s.Info().State.FirstSeq)
	if r.First > r.Last {
		return nil
	}
	content, err := x.validContent(ctx, s)
	if err != nil {
		return err
	}
	for first := r.First; first <= r.Last; {
		b := content.block(first)
		last := min(r.Last, b.first+blockSize-1)
		sequences, newest, err := b.sequences(ctx, s, source, first, last)
		content.noteNewest(newest)
		if err != nil {
			return err
		}
		if err := use(sequences); err != nil {
			return err
		}
		first = last + 1
	}
	return nil
}

// validContent returns what is indexed, unless the stream has since lost its
// tail or was replaced. Its sequences then mean other records.
func (x *Index) validContent(ctx context.Context, s *stream.Stream) (*indexContent, error) {
	x.mu.Lock()
	content := x.content
	x.mu.Unlock()
	valid := false
	if content != nil {
		var err error
		if valid, err = content.matches(ctx, s); err != nil {
			return nil, err
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.content == nil || !valid && x.content == content {
		x.content = &indexContent{blocks: map[uint64]*block{}}
	}
	x.used = time.Now()
	return x.content, nil
}

func (c *indexContent) matches(ctx context.Context, s *stream.Stream) (bool, error) {
	c.mu.Lock()
	newest := c.newest
	c.mu.Unlock()
	if newest.Sequence == 0 {
		return true, nil
	}
	msg, err := s.At(ctx, newest.Sequence)
	return msg != nil && msg.Stored.Equal(newest.Stored), err
}

func (c *indexContent) noteNewest(m stream.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.Sequence > c.newest.Sequence {
		c.newest = stream.Message{Sequence: m.Sequence, Stored: m.Stored}
	}
}

// block returns the block that has this sequence.
func (c *indexContent) block(sequence uint64) *block {
	first := sequence - sequence%blockSize
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blocks[first] == nil {
		c.blocks[first] = &block{first: first, low: sequence, next: sequence, offsets: map[string][]uint16{}}
	}
	return c.blocks[first]
}

// sequences returns the source's sequences from first to last. It indexes those
// that are not indexed yet, and returns the newest message that it read for that.
func (b *block) sequences(ctx context.Context, s *stream.Stream, source string, first, last uint64) (own []uint64, newest stream.Message, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	note := func(offsets map[string][]uint16, m stream.Message) {
		if owner := m.Source(); offsets[owner] == nil {
			offsets[strings.Clone(owner)] = []uint16{uint16(m.Sequence - b.first)}
		} else {
			offsets[owner] = append(offsets[owner], uint16(m.Sequence-b.first))
		}
		newest = m
	}
	if first < b.low {
		earlier := map[string][]uint16{}
		err := s.Scan(ctx, stream.Range{First: first, Last: b.low - 1, HeadersOnly: true}, func(m stream.Message) error {
			note(earlier, m)
			return nil
		})
		if err != nil {
			return nil, stream.Message{}, err
		}
		for owner, offsets := range earlier {
			b.offsets[owner] = slices.Concat(offsets, b.offsets[owner])
		}
		b.low = first
	}
	// next moves only past messages that were seen, so the newest one vouches for all that is indexed.
	err = s.Scan(ctx, stream.Range{First: b.next, Last: last, HeadersOnly: true}, func(m stream.Message) error {
		note(b.offsets, m)
		b.next = m.Sequence + 1
		return nil
	})
	for _, offset := range b.offsets[source] {
		if sequence := b.first + uint64(offset); first <= sequence && sequence <= last {
			own = append(own, sequence)
		}
	}
	return own, newest, err
}
