package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/command"
	"github.com/feedgate/feedgate/publish/internal/erasure"
)

// ErrNoOwner means that no gateway runs the source that a command is for.
var ErrNoOwner = command.ErrNoOwner

// A commandBody is a command as it travels. Source is for the source, and Erase for its log.
type commandBody struct {
	Source ingest.Command `json:"source,omitzero"`
	Erase  *erasure.Step  `json:"erase,omitzero"`
}

// Send gives a command to the source's owner, in whichever process that is, and
// waits for the result for as long as the owner works on it. If the source
// restarts or fails over meanwhile, Send repeats the command, and the result
// counts the last run only. The end of ctx stops the wait, not the work.
//
// The error is [ErrNoOwner] if no gateway takes the source within two seconds,
// and [ingest.ErrUnsupported] if the source is of the wrong kind.
func (b *Broker) Send(ctx context.Context, source string, c ingest.Command) (ingest.Result, error) {
	if err := b.checkSameGateway(); err != nil {
		return ingest.Result{}, err
	}
	return b.send(ctx, source, commandBody{Source: c})
}

func (b *Broker) send(ctx context.Context, source string, c commandBody) (ingest.Result, error) {
	if b.Offline() {
		return ingest.Result{}, ErrNoOwner
	}
	body, err := json.Marshal(c)
	if err != nil {
		return ingest.Result{}, fmt.Errorf("encode the command: %w", err)
	}
	return command.Sender{Dialer: b.dialer, Source: source, LeaseTTL: b.opts.Lease, EvenIfStopped: c.Erase != nil}.Send(ctx, body)
}

type commandHandler func(context.Context, commandBody) (ingest.Result, error)

// serveCommands takes the commands for the holder of a lease, until the server is closed.
func serveCommands(l *sourceLog, leaseToken string, handle commandHandler) (*command.Server, error) {
	c := l.stream.Conn()
	subject := command.Subject(c.Names, l.monitor.Origin.Name, leaseToken)
	return command.Serve(c.NATS, subject, func(ctx context.Context, body []byte) (ingest.Result, error) {
		var received commandBody
		if err := json.Unmarshal(body, &received); err != nil {
			return ingest.Result{}, fmt.Errorf("read the command: %w", err)
		}
		result, err := handle(ctx, received)
		_, needsPerson := errors.AsType[ingest.StopError](err)
		if err != nil && !needsPerson && (l.sourceCtx.Err() != nil || ctx.Err() != nil) {
			return result, command.ErrInterrupted
		}
		return result, l.monitor.Redact(err)
	})
}

// eraseOnly is the handler for a stopped source. An erasure needs only the log, which
// it recovers as a tool would, with no change to the source's state.
func eraseOnly(l *sourceLog) commandHandler {
	recoverOnce := sync.OnceValue(func() error { return l.Recover(ignoredState{}) })
	return func(_ context.Context, c commandBody) (ingest.Result, error) {
		if c.Erase == nil {
			return ingest.Result{}, command.ErrStopped
		}
		if err := recoverOnce(); err != nil {
			return ingest.Result{}, err
		}
		return ingest.Result{}, l.erase(*c.Erase)
	}
}

// carryOut is the handler for a source that runs.
func (l *sourceLog) carryOut(ctx context.Context, c commandBody) (ingest.Result, error) {
	select {
	case <-l.ready:
	case <-ctx.Done():
		return ingest.Result{}, ctx.Err()
	}
	if c.Erase != nil {
		return ingest.Result{}, l.erase(*c.Erase)
	}
	if err := refuseErasedPosts(l, c.Source.Refetch); err != nil {
		return ingest.Result{}, err
	}
	return askSource(ctx, l, c.Source)
}

// refuseErasedPosts keeps a person from being told that an erased post was
// stored: the source would count a record that its log then drops.
func refuseErasedPosts(l *sourceLog, refetch *ingest.Refetch) error {
	if refetch == nil || refetch.Background {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range refetch.PostIDs {
		if l.erasures.Erased.HasPost(strconv.FormatInt(id, 10)) {
			return fmt.Errorf("post %d was erased, and is never published again: leave it out", id)
		}
	}
	return nil
}

// askSource hands a command to the source's loop, and waits for its reply.
func askSource(ctx context.Context, l *sourceLog, c ingest.Command) (ingest.Result, error) {
	if c == (ingest.Command{}) { // a later release sent it
		return ingest.Result{}, ingest.ErrUnsupported
	}
	type reply struct {
		result ingest.Result
		err    error
	}
	replies := make(chan reply, 1)
	request := ingest.Request{
		Command: c,
		History: history{ctx: l.sourceCtx, stream: l.stream, source: l.monitor.Origin.String()},
		Reply:   func(result ingest.Result, err error) { replies <- reply{result, err} },
	}
	select {
	case l.requests <- request:
	case <-ctx.Done():
		return ingest.Result{}, ctx.Err()
	}
	select {
	case r := <-replies:
		return r.result, r.err
	case <-ctx.Done():
		return ingest.Result{}, ctx.Err()
	}
}
