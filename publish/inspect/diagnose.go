package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/provision"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// Diagnose checks the broker's version, the permissions, the streams, the
// buckets and the storage. It tries a real write, and removes it again.
func (in *Inspector) Diagnose(ctx context.Context) []ingest.Finding {
	c, err := in.opts.Dialer.Conn()
	if err != nil {
		return []ingest.Finding{result("connection", "", err)}
	}
	findings := []ingest.Finding{in.diagnoseVersion(c)}
	if err := provision.Reach(ctx, c); err != nil {
		return append(findings, result("JetStream", "", err))
	}
	reviewed, err := provision.Review(ctx, c, in.opts.Settings, in.opts.Kinds)
	if err != nil {
		return append(findings, result("streams", "", err))
	}
	// add reports the review's findings in place of a plain OK for the same stream or bucket.
	add := func(finding ingest.Finding) {
		if finding.Level != ingest.OK || !slices.ContainsFunc(reviewed, func(f ingest.Finding) bool { return f.Check == finding.Check }) {
			findings = append(findings, finding)
		}
	}
	for _, kind := range in.opts.Kinds {
		add(in.diagnoseStream(ctx, c, kind))
	}
	var writable []string
	for _, name := range []string{c.Names.CursorBucket(), c.Names.LeaseBucket()} {
		finding := diagnoseBucket(ctx, c, name)
		add(finding)
		if finding.Level == ingest.OK && finding.Detail != willBeCreated {
			writable = append(writable, name)
		}
	}
	findings = append(findings, reviewed...)
	findings = append(findings, in.diagnoseStorage(ctx), diagnosePermissions(c, in.opts.Kinds))
	for _, name := range writable {
		findings = append(findings, diagnoseWrite(ctx, c, name))
	}
	return append(findings, in.diagnoseOwners(ctx)...)
}

// result is a failure if there is an error, whose text says what to try.
func result(check, detail string, err error) ingest.Finding {
	if err != nil {
		return ingest.Finding{Check: check, Level: ingest.Fail, Detail: err.Error()}
	}
	return ingest.Finding{Check: check, Level: ingest.OK, Detail: detail}
}

const willBeCreated = "not there yet; `feedgate run` creates it"

func (in *Inspector) diagnoseVersion(c *conn.Conn) ingest.Finding {
	f := result("server", fmt.Sprintf("nats-server %s at %s", c.NATS.ConnectedServerVersion(), in.opts.URL), nil)
	switch {
	case !c.ServerAtLeast(conn.OldestServer):
		f.Level = ingest.Fail
		f.Hint = "upgrade to 2.10.14 or later"
	case c.NATS.MaxPayload() < ingest.MaxPart+stream.HeaderRoom:
		f.Level = ingest.Fail
		f.Hint = "raise max_payload to 512KB or more, so that checkpoints fit"
	case !c.ServerAtLeast(conn.FastIngestSince):
		f.Level = ingest.Warn
		f.Hint = "upgrade to 2.14 or later for batched appends, which are several times faster"
	}
	return f
}

func (in *Inspector) diagnoseStream(ctx context.Context, c *conn.Conn, kind schema.Kind) ingest.Finding {
	check := "stream " + c.Names.Stream(kind)
	s, err := in.openStream(ctx, kind)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return result(check, willBeCreated, nil)
	}
	if err != nil {
		return result(check, "", err)
	}
	return result(check, fmt.Sprintf("%d records, replicas: %d", s.Info().State.Msgs, s.Info().Config.Replicas), nil)
}

func (in *Inspector) diagnoseStorage(ctx context.Context) ingest.Finding {
	storage, err := in.Storage(ctx)
	used := humanize.IBytes(uint64(storage.Used))
	if storage.Limit == 0 {
		return result("storage", used+" used", err)
	}
	f := result("storage", fmt.Sprintf("%s used of %s", used, humanize.IBytes(uint64(storage.Limit))), nil)
	if storage.Used > storage.Limit/10*8 {
		f.Level = ingest.Warn
		f.Hint = "make room with `nats stream purge STREAM --keep=N`, or raise the limit"
	}
	return f
}

func diagnoseBucket(ctx context.Context, c *conn.Conn, name string) ingest.Finding {
	check := "bucket " + name
	got, err := stream.OpenBucket(ctx, c, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return result(check, willBeCreated, nil)
	}
	if err != nil {
		return result(check, "", c.Explain("open it", err))
	}
	detail := fmt.Sprintf("replicas: %d", got.Stream.Info().Config.Replicas)
	if got.TTL() > 0 {
		detail += fmt.Sprintf(", ttl: %s", got.TTL())
	}
	return result(check, detail, provision.CheckBucket(got))
}
