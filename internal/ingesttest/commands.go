package ingesttest

import (
	"context"
	"fmt"

	"github.com/feedgate/feedgate/ingest"
)

// Send gives a command to the source that has a Log open, and waits for its reply.
func (s *Stream) Send(ctx context.Context, command ingest.Command) (ingest.Result, error) {
	type reply struct {
		result ingest.Result
		err    error
	}
	replies := make(chan reply, 1)
	request := ingest.Request{
		Command: command,
		History: history{s},
		Reply:   func(result ingest.Result, err error) { replies <- reply{result, err} },
	}
	select {
	case s.requests() <- request:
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

func (l *log) Requests() <-chan ingest.Request { return l.requests() }

// requests makes the channel on first use, so that the zero Stream is ready.
func (s *Stream) requests() chan ingest.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inbox == nil {
		s.inbox = make(chan ingest.Request)
	}
	return s.inbox
}

// history is an [ingest.History].
type history struct{ stream *Stream }

func (h history) Records(each func(body []byte) error) error {
	for _, record := range h.stream.Records() {
		if err := each(record.Body); err != nil {
			return err
		}
	}
	return nil
}

func (h history) Attachment(name string) ([]byte, error) {
	for _, record := range h.stream.Records() {
		if record.Attachment != nil && record.Attachment.Name == name {
			return record.Attachment.Bytes, nil
		}
	}
	return nil, fmt.Errorf("no attachment is named %q", name)
}
