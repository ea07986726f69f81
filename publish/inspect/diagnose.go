package inspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/provision"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// Diagnose checks the broker's version, the permissions, and the streams and
// buckets. It stores nothing.
func (in *Inspector) Diagnose(ctx context.Context) []ingest.Finding {
	c, err := in.opts.Dialer.Conn()
	if err != nil {
		return []ingest.Finding{result("connection", "", err)}
	}
	findings := []ingest.Finding{in.diagnoseVersion(c)}
	if _, err := c.JS.AccountInfo(ctx); err != nil {
		return append(findings, result("JetStream", "", c.Explain("reach JetStream", err)))
	}
	for _, kind := range schema.Kinds() {
		findings = append(findings, in.diagnoseStream(ctx, c, kind)...)
	}
	for _, name := range []string{c.Names.CursorBucket(), c.Names.LeaseBucket()} {
		findings = append(findings, diagnoseBucket(ctx, c, name))
	}
	return append(findings, diagnosePermissions(c))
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
		f.Hint = "upgrade to 2.10 or later"
	case c.NATS.MaxPayload() < ingest.MaxPart+stream.HeaderRoom:
		f.Level = ingest.Fail
		f.Hint = "raise max_payload to 512KB or more, so that checkpoints fit"
	case !c.ServerAtLeast(conn.FastIngestSince):
		f.Level = ingest.Warn
		f.Hint = "upgrade to 2.14 or later for batched appends, which are several times faster"
	}
	return f
}

func (in *Inspector) diagnoseStream(ctx context.Context, c *conn.Conn, kind schema.Kind) []ingest.Finding {
	check := "stream " + c.Names.Stream(kind)
	s, err := in.openStream(ctx, kind)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return []ingest.Finding{result(check, willBeCreated, nil)}
	}
	if err != nil {
		return []ingest.Finding{result(check, "", err)}
	}
	info := s.Info()
	findings := provision.ReviewStream(s, in.opts.Settings, kind)
	if limit := info.Config.MaxBytes; limit > 0 && info.State.Bytes > uint64(limit)/10*9 {
		findings = append(findings, ingest.Finding{
			Check: check, Level: ingest.Warn, Detail: fmt.Sprintf("holds %d of %d bytes", info.State.Bytes, limit),
			Hint: "raise max_bytes or remove old records: a full stream holds the sources back",
		})
	}
	if len(findings) == 0 {
		findings = append(findings, result(check, fmt.Sprintf("%d records, replicas: %d", info.State.Msgs, info.Config.Replicas), nil))
	}
	return findings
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

// diagnosePermissions publishes where the gateway does. The messages expect a
// stream that cannot exist, and are marked to be traced and not delivered.
func diagnosePermissions(c *conn.Conn) ingest.Finding {
	detail := "may write the buckets"
	subjects := []string{"$KV." + c.Names.CursorBucket() + ".doctor", "$KV." + c.Names.LeaseBucket() + ".doctor"}
	if c.ServerAtLeast(conn.TracingSince) { // an older server would deliver them to plain subscribers
		detail += " and the streams"
		for _, kind := range schema.Kinds() {
			subjects = append(subjects, c.Names.Subject(kind.GapType()))
		}
	}
	header := nats.Header{jetstream.ExpectedStreamHeader: {"no such stream"}}
	header.Set(server.MsgTraceOnly, "true")
	header.Set(server.MsgTraceDest, "$JS.API.INFO") // a trace needs a subject that we may use, and this one ignores it
	for _, subject := range subjects {
		err := c.NATS.PublishMsg(&nats.Msg{Subject: subject, Header: header})
		if err == nil {
			err = c.NATS.FlushTimeout(conn.RequestTimeout)
		}
		if last := c.NATS.LastError(); errors.Is(last, nats.ErrPermissionViolation) {
			err = fmt.Errorf("%w: allow that subject to feedgate's NATS user", last)
		}
		if err != nil {
			return result("permissions", "", err)
		}
	}
	return result("permissions", detail, nil)
}
