package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/lease"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

const (
	resendInterval = 200 * time.Millisecond
	// takeoverTime is how long a standby may need to take a lease that has ended.
	takeoverTime = 2 * time.Second
	// maxInterruptions ends the repeats of a command that itself makes its source fail.
	maxInterruptions = 5
)

var (
	errUnanswered = errors.New("the source's owner does not answer")
	errBusy       = errors.New("the source's owner has too many commands waiting")
)

// A Sender sends commands to one source.
type Sender struct {
	Dialer *conn.Dialer
	Source string
	// LeaseTTL is how long a dead owner keeps its lease.
	LeaseTTL time.Duration
	// EvenIfStopped is for a command that the owner can carry out without the source.
	EvenIfStopped bool
}

// A finalError is a failure that sending the command again would not cure.
type finalError struct{ error }

// Send waits for the command's result for as long as an owner works on it. It
// follows the source through restarts and failovers.
func (s Sender) Send(ctx context.Context, body []byte) (ingest.Result, error) {
	if !server.IsValidLiteralSubject(s.Source) {
		return ingest.Result{}, fmt.Errorf("%q is not a source's name", s.Source)
	}
	interruptions := 0
	lastAccepted := time.Now()
	lastOwned := lastAccepted
	for {
		result, err := s.attempt(ctx, body)
		if final, ok := errors.AsType[finalError](err); ok {
			return result, final.error
		}
		now := time.Now()
		switch {
		case err == nil:
			return result, nil
		case errors.Is(err, ErrInterrupted):
			interruptions++
			lastAccepted = now
			lastOwned = now
		case !errors.Is(err, ErrNoOwner):
			lastOwned = now
		}
		outwaited := now.Sub(lastAccepted) > s.LeaseTTL+takeoverTime+conn.RequestTimeout
		if outwaited || now.Sub(lastOwned) > takeoverTime || interruptions == maxInterruptions {
			return ingest.Result{}, err
		}
		if err := retry.Sleep(ctx, resendInterval); err != nil {
			return ingest.Result{}, err
		}
	}
}

// attempt sends the command once, to whoever holds the lease now.
func (s Sender) attempt(ctx context.Context, body []byte) (ingest.Result, error) {
	c, err := s.Dialer.Conn()
	if err != nil {
		return ingest.Result{}, err
	}
	owner, err := s.readOwner(ctx, c)
	if err != nil {
		return ingest.Result{}, err
	}
	if owner.Status.State == status.Stopped && !s.EvenIfStopped {
		return ingest.Result{}, finalError{fmt.Errorf("%w: %s", ErrStopped, owner.Status.Problem)}
	}
	result, err := exchange(ctx, c.NATS, Subject(c.Names, s.Source, owner.Token), body)
	if errors.Is(err, errUnanswered) {
		err = c.Explain("send the command to "+owner.Owner, fmt.Errorf("%w: check `feedgate status`, and that the gateway "+
			"has this release and may subscribe to %s", err, Subject(c.Names, "*", "*")))
	}
	if conn.IsSetupError(err) {
		return result, finalError{err}
	}
	return result, err
}

func (s Sender) readOwner(ctx context.Context, c *conn.Conn) (lease.Holder, error) {
	var value []byte
	leases, err := stream.OpenBucket(ctx, c, c.Names.LeaseBucket())
	if err == nil {
		value, _, err = leases.Read(ctx, s.Source)
	}
	if err != nil && !errors.Is(err, jetstream.ErrBucketNotFound) {
		return lease.Holder{}, c.Explain("read the source's lease", err)
	}
	if value == nil {
		return lease.Holder{}, ErrNoOwner
	}
	return lease.ParseHolder(value), nil
}

// exchange publishes the command, and reads answers up to the final one.
func exchange(ctx context.Context, c *nats.Conn, subject string, body []byte) (ingest.Result, error) {
	inbox, err := c.SubscribeSync(c.NewInbox())
	if err != nil {
		return ingest.Result{}, err
	}
	defer func() { _ = inbox.Unsubscribe() }() // it fails only if the connection is closed
	err = c.PublishRequest(subject, inbox.Subject, body)
	if errors.Is(err, nats.ErrMaxPayload) {
		return ingest.Result{}, finalError{fmt.Errorf("the command has %d bytes: %w: send it in smaller parts", len(body), err)}
	}
	if err != nil {
		return ingest.Result{}, err
	}

	onSilence := errUnanswered
	for {
		a, heard := nextAnswer(ctx, inbox)
		if !heard {
			return ingest.Result{}, onSilence
		}
		switch a.State {
		case working:
			onSilence = ErrInterrupted
		case done:
			return a.Result, nil
		case failed:
			return a.Result, finalError{errors.New(a.Error)}
		case unsupported:
			return a.Result, finalError{ingest.ErrUnsupported}
		case interrupted:
			return a.Result, ErrInterrupted
		case busy:
			return a.Result, errBusy
		}
	}
}

// nextAnswer skips what is no answer, because any subscriber to the subject can reply.
func nextAnswer(ctx context.Context, inbox *nats.Subscription) (a answer, heard bool) {
	ctx, cancel := context.WithTimeout(ctx, conn.RequestTimeout)
	defer cancel()
	for {
		msg, err := inbox.NextMsgWithContext(ctx)
		if err != nil {
			return answer{}, false
		}
		if json.Unmarshal(msg.Data, &a) == nil && a.State != "" {
			return a, true
		}
	}
}
