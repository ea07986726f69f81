package provision

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// Review lists what is wrong with the streams of these kinds and with the
// buckets. It passes over those that do not exist.
func Review(ctx context.Context, c *conn.Conn, settings Settings, kinds []schema.Kind) ([]ingest.Finding, error) {
	var findings []ingest.Finding
	replicas := settings.Replicas
	for _, kind := range kinds {
		s, err := openIfPresent(ctx, c, c.Names.Stream(kind))
		if err != nil {
			return nil, err
		}
		if s != nil {
			findings = append(findings, ReviewStream(s, settings, kind)...)
			replicas = max(replicas, s.Info().Config.Replicas)
		}
	}
	for _, bucket := range []struct{ cli, streamPrefix, name string }{
		{"kv", "KV_", c.Names.CursorBucket()}, {"kv", "KV_", c.Names.LeaseBucket()}, {"object", "OBJ_", c.Names.RejectedBucket()},
	} {
		s, err := openIfPresent(ctx, c, bucket.streamPrefix+bucket.name)
		if err != nil {
			return nil, err
		}
		if s != nil {
			findings = append(findings, reviewBucket(bucket.cli, bucket.name, s.Info(), replicas)...)
		}
	}
	return findings, nil
}

func openIfPresent(ctx context.Context, c *conn.Conn, name string) (*stream.Stream, error) {
	s, err := stream.Open(ctx, c, name)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, nil
	case err != nil:
		return nil, c.Explain("open stream "+name, err)
	}
	return s, nil
}

func nearlyFull(info *jetstream.StreamInfo) bool {
	return info.Config.MaxBytes > 0 && info.State.Bytes > uint64(info.Config.MaxBytes)/10*9
}

func editCommand(cli, name, flag string, value any) string {
	return fmt.Sprintf("run `nats %s edit %s --%s=%v`", cli, name, flag, value)
}
