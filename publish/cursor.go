package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/lease"
)

// Seek moves a source's position, as of the stream's end. It returns
// [ErrOwned] while a gateway runs the source.
func (b *Broker) Seek(ctx context.Context, m *ingest.Monitor, source ingest.Source, position string) error {
	return b.editCursor(ctx, m, func(_ context.Context, l *sourceLog) error {
		l.seeking = true
		return source.Seek(l, position)
	})
}

// Reset forgets a source's state, readable or not, and its records so far. It
// returns [ErrOwned] while a gateway runs the source.
func (b *Broker) Reset(ctx context.Context, m *ingest.Monitor) error {
	return b.editCursor(ctx, m, func(_ context.Context, l *sourceLog) error {
		return l.checkpoints.Clear(l.ctx, l.stream.Info(), l.stream.Info().State.LastSeq)
	})
}

// Rebuild forgets a source's state, but not its records. At its next start the
// source knows exactly what the stream holds, and fetches what follows that. It
// returns [ErrOwned] while a gateway runs the source.
func (b *Broker) Rebuild(ctx context.Context, m *ingest.Monitor) error {
	return b.editCursor(ctx, m, func(_ context.Context, l *sourceLog) error {
		return l.checkpoints.Clear(l.ctx, l.stream.Info(), 0)
	})
}

// editCursor owns the source for as long as change runs.
func (b *Broker) editCursor(ctx context.Context, m *ingest.Monitor, change func(context.Context, *sourceLog) error) error {
	if err := b.checkSameGateway(); err != nil {
		return err
	}
	st := newStore(b, m, lease.Claim.Take)
	defer st.Release()
	err := st.withLog(ctx, change)
	if errors.Is(err, ErrOwned) {
		return fmt.Errorf("%w: stop every gateway that runs %s, then try again", err, m.Origin.Name)
	}
	return err
}
