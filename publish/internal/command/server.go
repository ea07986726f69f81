package command

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
)

// maxPending is how many commands one source may have waiting or running.
const maxPending = 32

// A Handler carries out one command. It returns [ErrInterrupted] once ctx has ended.
type Handler func(ctx context.Context, body []byte) (ingest.Result, error)

// A Server takes the commands for one source.
type Server struct {
	subscription *nats.Subscription
	stop         context.CancelFunc
	dispatching  sync.WaitGroup
}

// Serve calls handle for each command on subject, each on a goroutine of its own.
func Serve(c *nats.Conn, subject string, handle Handler) (*Server, error) {
	messages := make(chan *nats.Msg, 2*maxPending)
	subscription, err := c.ChanSubscribe(subject, messages)
	if err != nil {
		return nil, fmt.Errorf("subscribe to commands: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{subscription: subscription, stop: stop}
	s.dispatching.Go(func() { dispatch(ctx, subject, messages, handle) })
	return s, nil
}

// Close takes no more commands, and waits for the handlers.
func (s *Server) Close() {
	_ = s.subscription.Unsubscribe() // it fails only if the connection is closed
	s.stop()
	s.dispatching.Wait()
}

func dispatch(ctx context.Context, subject string, messages <-chan *nats.Msg, handle Handler) {
	var handlers errgroup.Group
	handlers.SetLimit(maxPending)
	for {
		select {
		case <-ctx.Done():
			_ = handlers.Wait() // their errors went to the senders
			return
		case msg := <-messages:
			// A user who may not publish here can still have JetStream deliver here. A
			// consumer's delivery keeps the record's subject, and an API response asks for no reply.
			if msg.Subject != subject || msg.Reply == "" {
				continue
			}
			started := handlers.TryGo(func() error {
				carryOut(ctx, msg, handle)
				return nil
			})
			if !started {
				respond(msg, answer{State: busy})
			}
		}
	}
}

// carryOut runs one command, with heartbeats for as long as it takes.
func carryOut(ctx context.Context, msg *nats.Msg, handle Handler) {
	final := make(chan answer)
	go func() { final <- finalAnswer(handle(ctx, msg.Data)) }()
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	for {
		respond(msg, answer{State: working})
		select {
		case a := <-final:
			respond(msg, a)
			return
		case <-heartbeat.C:
		}
	}
}

func respond(msg *nats.Msg, a answer) {
	body, _ := json.Marshal(a) // strings and numbers always encode
	_ = msg.Respond(body)      // a sender that hears nothing sends the command again
}
