package x

import (
	"context"

	"github.com/feedgate/feedgate/ingest/x/internal/resume"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
)

// Capture passes each live frame to emit, which must not keep it, until ctx
// ends or either side fails. Credentials are hidden, and a frame over 16 MiB
// is cut short.
func (s *Source) Capture(ctx context.Context, emit func(frame []byte) error) error {
	conn, err := s.dial(ctx, resume.Dial{})
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Each(ctx, func(f transport.Frame) error { return emit(s.scrubber.All(f.Data)) })
}
