package publish

import (
	"context"

	"github.com/feedgate/feedgate/publish/internal/attachment"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// A history is an [ingest.History]. It reads by sequence and message id, so
// it finds a source's records in both layouts of subjects.
type history struct {
	ctx    context.Context
	stream *stream.Stream
	source string
}

func (h history) Records(each func(body []byte) error) error {
	current, err := h.stream.Reopen(h.ctx)
	if err != nil {
		return h.stream.Conn().Explain("open stream "+h.stream.Name(), err)
	}
	all := stream.Range{First: 1, Last: current.Info().State.LastSeq}
	return current.Scan(h.ctx, all, stream.OnlyFrom(h.source, func(m stream.Message) error { return each(m.Body) }))
}

func (h history) Attachment(name string) ([]byte, error) {
	return attachment.Get(h.ctx, h.stream.Conn(), name)
}
