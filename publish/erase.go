package publish

import (
	"context"
	"errors"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/erasure"
)

// The types of an erasure.
type (
	// An Erasure has found what it covers. Its Run method erases that.
	Erasure = erasure.Job
	// An EraseTarget names one post or one author.
	EraseTarget = erasure.Target
	// EraseCounts says how much an erasure covers.
	EraseCounts = erasure.Counts
	// EraseProgress says how far an erasure has come.
	EraseProgress = erasure.Progress
)

// FindErasure finds what the source that m watches has stored of a post or an
// author, and changes nothing. The erasure works whether or not a gateway runs the source.
func (b *Broker) FindErasure(ctx context.Context, m *ingest.Monitor, target EraseTarget, progress func(EraseProgress)) (*Erasure, error) {
	if err := b.checkSameGateway(); err != nil {
		return nil, err
	}
	c, err := b.dialer.Conn()
	if err != nil {
		return nil, err
	}
	return erasure.Find(ctx, erasure.Options{
		Conn: c, Origin: m.Origin, Target: target, Progress: progress,
		Instruct: func(ctx context.Context, step erasure.Step) error { return b.instructOwner(ctx, m, step) },
	})
}

// instructOwner has the source's owner carry out a step. If the source has no
// owner, this process becomes the owner for that long.
func (b *Broker) instructOwner(ctx context.Context, m *ingest.Monitor, step erasure.Step) error {
	for {
		err := b.editCursor(ctx, m, func(_ context.Context, l *sourceLog) error {
			if err := l.Recover(ignoredState{}); err != nil {
				return err
			}
			return l.erase(step)
		})
		if !errors.Is(err, ErrOwned) {
			return err
		}
		_, err = b.send(ctx, m.Origin.Name, commandBody{Erase: &step})
		if !errors.Is(err, ErrNoOwner) {
			return err
		}
	}
}

// ignoredState lets a tool recover a log without its source. Such a tool must
// not save, so that the source's next recovery applies the same records.
type ignoredState struct{}

func (ignoredState) Load(ingest.Checkpoint) error { return nil }

func (ignoredState) Apply([]byte) error { return nil }
