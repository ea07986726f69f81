package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// A Holder is the value of a lease. It carries the source's status, so that
// tools need only the broker.
type Holder struct {
	// Owner is the host and the process id, for people to read.
	Owner string `json:"owner"`
	// Token tells two holders apart, even if their Owner is the same.
	Token  string        `json:"token"`
	Status status.Status `json:"status"`
}

// NewHolder returns a new identity in this process.
func NewHolder() Holder {
	host, _ := os.Hostname() // without it, Owner is still of some use
	return Holder{Owner: fmt.Sprintf("%s/%d", host, os.Getpid()), Token: rand.Text()}
}

// ParseHolder reads a lease. One that is unreadable is still somebody's until it expires.
func ParseHolder(value []byte) Holder {
	holder := Holder{Owner: "unknown"}
	_ = json.Unmarshal(value, &holder)
	return holder
}

// A Claim says who wants which source's lease.
type Claim struct {
	Bucket *stream.Bucket
	Holder Holder
	// Monitor names the source, supplies its status, and is told who owns it.
	Monitor *ingest.Monitor
	// OnRefusal is told why the broker has no room for the lease, and nil when that is over.
	OnRefusal func(error)
	// OnStandBy is called when [Claim.Await] finds that the source has another owner.
	OnStandBy func()
}

// Take acquires the lease and starts to renew it, or returns [ErrOwned].
func (c Claim) Take(ctx context.Context) (*Lease, error) {
	l, err := c.try(ctx)
	if err != nil {
		return nil, err
	}
	l.reportOwner()
	l.start(ctx)
	return l, nil
}

func (c Claim) try(ctx context.Context) (*Lease, error) {
	l := &Lease{claim: c}
	l.state.Store(&state{})
	err := l.takeOnce(ctx)
	if errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return nil, ErrOwned
	}
	return l, err
}

// Await stands by until the lease is free, and takes it. If the broker has no
// room for it, the lease starts out suspended, so that the source can read its
// last records before anybody purges them.
func (c Claim) Await(ctx context.Context) (*Lease, error) {
	l, err := c.try(ctx)
	stoodBy := errors.Is(err, ErrOwned)
	if stoodBy {
		c.OnStandBy()
		l, err = c.standBy(ctx, err)
	}
	if err != nil && !conn.IsFull(err) {
		return nil, err
	}
	// If the broker refuses a standby, it refuses the owner too, which is probably still there.
	if err == nil || !stoodBy {
		l.reportOwner()
	}
	l.start(ctx)
	return l, nil
}

// standBy repeats try for as long as the source has an owner.
func (c Claim) standBy(ctx context.Context, reason error) (*Lease, error) {
	c.Monitor.Owning(false)
	c.Monitor.Log.Info("standing by", "reason", reason)
	watcher, err := c.Bucket.KV.Watch(ctx, c.key(), jetstream.UpdatesOnly(), jetstream.MetaOnly())
	if err != nil {
		return nil, fmt.Errorf("watch the lease: %w", err)
	}
	defer func() { _ = watcher.Stop() }() // the broker also removes it when idle
	wait := pollInterval
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case entry, open := <-watcher.Updates():
			if !open {
				return nil, conn.ErrDisconnected
			}
			if entry != nil && entry.Operation() == jetstream.KeyValuePut {
				wait = c.Bucket.TTL() / 2 // the owner is alive, and will renew sooner than that
				continue
			}
		case <-time.After(wait): // the broker tells no watcher when a key expires
		}
		l, err := c.try(ctx)
		if !errors.Is(err, ErrOwned) {
			return l, err
		}
		wait = pollInterval
	}
}

// Confirm returns [ErrOwned] unless the broker has the lease under this holder.
// A broker forgets its leases when it restarts with the bucket in memory.
func (c Claim) Confirm(ctx context.Context) error {
	_, err := c.heldRevision(ctx)
	return err
}

func (c Claim) key() string { return c.Monitor.Origin.Name }

// read returns the present holder, or nil, and the revision that a write must name.
func (c Claim) read(ctx context.Context) (*Holder, uint64, error) {
	value, revision, err := c.Bucket.Read(ctx, c.key())
	if err != nil {
		return nil, 0, fmt.Errorf("read the lease: %w", err)
	}
	if value == nil {
		return nil, revision, nil
	}
	return new(ParseHolder(value)), revision, nil
}

// heldRevision returns the lease's revision if it is this holder's, and otherwise [ErrOwned].
func (c Claim) heldRevision(ctx context.Context) (uint64, error) {
	current, revision, err := c.read(ctx)
	switch {
	case err != nil:
		return 0, err
	case current == nil:
		return 0, fmt.Errorf("%w, or the broker has dropped the lease", ErrOwned)
	case current.Token != c.Holder.Token:
		return 0, fmt.Errorf("%w: %q", ErrOwned, current.Owner)
	}
	return revision, nil
}

// write replaces this revision of the lease, and returns the new one.
func (c Claim) write(ctx context.Context, revision uint64) (uint64, error) {
	value, err := c.value()
	if err != nil {
		return 0, err
	}
	revision, err = c.Bucket.Update(ctx, c.key(), value, revision)
	if err != nil {
		return 0, fmt.Errorf("write the lease: %w", err)
	}
	return revision, nil
}

// value is the holder, with the source's present status.
func (c Claim) value() ([]byte, error) {
	holder := c.Holder
	holder.Status = c.Monitor.Status()
	return json.Marshal(holder)
}
