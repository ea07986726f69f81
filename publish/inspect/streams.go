package inspect

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// StreamInfo is a stream's size and its readers.
type StreamInfo struct {
	Name     string `json:"name"`
	Messages uint64 `json:"messages"`
	Bytes    uint64 `json:"bytes"`
	// MaxBytes is zero when there is no limit.
	MaxBytes  int64          `json:"max_bytes"`
	Consumers []ConsumerInfo `json:"consumers"`
}

// ConsumerInfo is a durable consumer's backlog.
type ConsumerInfo struct {
	Name string `json:"name"`
	// Pending records are not yet delivered; AckPending ones not yet acknowledged.
	Pending    uint64 `json:"pending"`
	AckPending int    `json:"ack_pending"`
}

// Streams lists the streams that exist, with their durable consumers.
func (in *Inspector) Streams(ctx context.Context) ([]StreamInfo, error) {
	streams, err := in.readStreams(ctx)
	var summaries []StreamInfo
	for _, s := range streams {
		info := s.stream.Info()
		summary := StreamInfo{
			Name: info.Config.Name, Messages: info.State.Msgs, Bytes: info.State.Bytes,
			MaxBytes: max(info.Config.MaxBytes, 0), Consumers: []ConsumerInfo{},
		}
		for _, c := range s.consumers {
			summary.Consumers = append(summary.Consumers, ConsumerInfo{Name: c.Name, Pending: c.NumPending, AckPending: c.NumAckPending})
		}
		summaries = append(summaries, summary)
	}
	return summaries, err
}

// streamState is the server's full account of a stream and its durable consumers.
type streamState struct {
	stream    *stream.Stream
	consumers []*jetstream.ConsumerInfo
}

func (in *Inspector) readStreams(ctx context.Context) ([]streamState, error) {
	var states []streamState
	for _, kind := range schema.Kinds() {
		s, err := in.openStream(ctx, kind)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		state := streamState{stream: s}
		list := s.Consumers(ctx)
		for c := range list.Info() {
			if c.Config.Durable != "" || c.Config.InactiveThreshold == 0 { // others come and go, under random names
				state.consumers = append(state.consumers, c)
			}
		}
		if err := list.Err(); err != nil {
			return nil, s.Conn().Explain("list the consumers of stream "+s.Name(), err)
		}
		states = append(states, state)
	}
	return states, nil
}
