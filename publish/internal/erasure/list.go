package erasure

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

const (
	digestSize = 8
	// pageDigests is how many digests one key holds. Each addition rewrites the last key.
	pageDigests = 1024
)

// A List is all that was erased from one source, and it only grows. It is stored
// beside the checkpoint, under <source>.erased.<page>, so a reset leaves it alone.
// The zero value is ready for Load. Use it from one goroutine at a time.
type List struct {
	Erased Set
	// unsaved are the members of Erased that the bucket lacks.
	unsaved []Digest

	bucket *stream.Bucket
	source string
	// page is the first page with room.
	page page
}

type page struct {
	number   int
	value    []byte
	revision uint64
}

func (p page) room() int { return pageDigests - len(p.value)/digestSize }

// Load reads a source's list. It keeps what the List already had, so that the
// next Save restores a list that the broker has lost.
func (l *List) Load(ctx context.Context, bucket *stream.Bucket, source string) error {
	l.bucket = bucket
	l.source = source
	stored := Set{}
	for number := 0; number == 0 || l.page.room() == 0; number++ {
		if err := l.openPage(ctx, number); err != nil {
			return err
		}
		for digest := range slices.Chunk(l.page.value, digestSize) {
			stored[Digest(binary.LittleEndian.Uint64(digest))] = true
		}
	}
	remembered := slices.Collect(maps.Keys(l.Erased))
	l.Erased = stored
	l.unsaved = nil
	l.Add(remembered)
	return nil
}

// Add adds digests in memory.
func (l *List) Add(digests []Digest) {
	for _, d := range digests {
		if !l.Erased[d] {
			l.Erased[d] = true
			l.unsaved = append(l.unsaved, d)
		}
	}
}

// Unsaved reports whether Save has anything to write.
func (l *List) Unsaved() bool { return len(l.unsaved) > 0 }

// Save stores what was added. After an error it may be called again.
//
// It calls checkLease before each write, and once more at the end: if the lease
// still holds then, any later owner will load these digests.
func (l *List) Save(ctx context.Context, checkLease func() error) error {
	for l.Unsaved() {
		if l.page.room() == 0 {
			if err := l.openPage(ctx, l.page.number+1); err != nil {
				return err
			}
			continue
		}
		if err := checkLease(); err != nil {
			return err
		}
		if err := l.fillPage(ctx); err != nil {
			return fmt.Errorf("save the list of erasures: %w", err)
		}
	}
	return checkLease()
}

func (l *List) openPage(ctx context.Context, number int) error {
	value, revision, err := l.bucket.Read(ctx, l.key(number))
	if err != nil {
		return fmt.Errorf("read the list of erasures: %w", err)
	}
	if len(value)%digestSize != 0 || len(value) > pageDigests*digestSize {
		return ingest.Stopf("the key %s in bucket %s is corrupt, so erased posts could be published again: "+
			"restore the bucket, or delete the key and repeat the source's erasures", l.key(number), l.bucket.Name())
	}
	l.page = page{number: number, value: value, revision: revision}
	return nil
}

// fillPage writes as many unsaved digests as the open page has room for.
func (l *List) fillPage(ctx context.Context) error {
	count := min(len(l.unsaved), l.page.room())
	value := slices.Clone(l.page.value)
	for _, d := range l.unsaved[:count] {
		value = binary.LittleEndian.AppendUint64(value, uint64(d))
	}
	revision, err := l.bucket.Update(ctx, l.key(l.page.number), value, l.page.revision)
	if err != nil {
		return err
	}
	l.page.value = value
	l.page.revision = revision
	l.unsaved = l.unsaved[count:]
	return nil
}

func (l *List) key(page int) string { return l.source + ".erased." + strconv.Itoa(page) }
