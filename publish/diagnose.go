package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

// Diagnose checks the broker's version, the permissions, and the streams and
// buckets. It stores nothing.
func (b *Broker) Diagnose(ctx context.Context) []ingest.Finding {
	l, err := b.connected()
	if err != nil {
		return []ingest.Finding{result("connection", "", err)}
	}
	findings := []ingest.Finding{b.diagnoseVersion(l)}
	if _, err := l.js.AccountInfo(ctx); err != nil {
		return append(findings, result("JetStream", "", l.explain("reach JetStream", err)))
	}
	for _, kind := range schema.Kinds() {
		findings = append(findings, b.diagnoseStream(ctx, l, kind)...)
	}
	for _, name := range []string{cursorBucket, leaseBucket} {
		findings = append(findings, b.diagnoseBucket(ctx, l, name))
	}
	return append(findings, b.diagnosePermissions(l))
}

// result is a failure if there is an error, whose text has the mend.
func result(check, detail string, err error) ingest.Finding {
	if err != nil {
		return ingest.Finding{Check: check, Level: ingest.Fail, Detail: err.Error()}
	}
	return ingest.Finding{Check: check, Level: ingest.OK, Detail: detail}
}

const willBeCreated = "not there yet; `feedgate run` creates it"

func (b *Broker) diagnoseVersion(l *link) ingest.Finding {
	f := result("server", fmt.Sprintf("nats-server %s at %s", l.conn.ConnectedServerVersion(), b.URL()), nil)
	switch {
	case !l.serverAtLeast(oldestServer):
		f.Level, f.Hint = ingest.Fail, "upgrade to 2.10 or later"
	case l.conn.MaxPayload() < ingest.MaxPart+headerRoom:
		f.Level, f.Hint = ingest.Fail, "raise max_payload to 512KB or more, so that checkpoints fit"
	case !l.serverAtLeast(fastIngestSince):
		f.Level, f.Hint = ingest.Warn, "upgrade to 2.14 or later for batched appends, which are several times faster"
	}
	return f
}

func (b *Broker) diagnoseStream(ctx context.Context, l *link, kind schema.Kind) []ingest.Finding {
	c := b.opts.NATS
	check := "stream " + c.streamName(kind)
	_, s, err := b.existingStream(ctx, kind)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return []ingest.Finding{result(check, willBeCreated, nil)}
	}
	if err != nil {
		return []ingest.Finding{result(check, "", err)}
	}
	info := s.CachedInfo()
	findings := b.reviewStream(l, kind, info.Config)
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

func (b *Broker) diagnoseBucket(ctx context.Context, l *link, name string) ingest.Finding {
	check := "bucket " + b.opts.NATS.name(name)
	got, err := openBucket(ctx, l, b.opts.NATS.name(name))
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return result(check, willBeCreated, nil)
	}
	if err != nil {
		return result(check, "", l.explain("open it", err))
	}
	detail := fmt.Sprintf("replicas: %d", got.stream.CachedInfo().Config.Replicas)
	if got.ttl() > 0 {
		detail += fmt.Sprintf(", ttl: %s", got.ttl())
	}
	return result(check, detail, got.checkTTL(name == leaseBucket))
}

// diagnosePermissions publishes where the gateway does. The messages expect a
// stream that cannot exist, and are marked to be traced and not delivered.
func (b *Broker) diagnosePermissions(l *link) ingest.Finding {
	c, detail := b.opts.NATS, "may write the buckets"
	subjects := []string{"$KV." + c.name(cursorBucket) + ".doctor", "$KV." + c.name(leaseBucket) + ".doctor"}
	if l.serverAtLeast(tracingSince) { // or plain subscribers would get them
		detail += " and the streams"
		for _, kind := range schema.Kinds() {
			subjects = append(subjects, c.subject(kind.GapType()))
		}
	}
	header := nats.Header{jetstream.ExpectedStreamHeader: {"no such stream"}}
	header.Set(server.MsgTraceOnly, "true")
	header.Set(server.MsgTraceDest, "$JS.API.INFO") // a trace needs a subject that we may use, and this one ignores it
	for _, subject := range subjects {
		err := l.conn.PublishMsg(&nats.Msg{Subject: subject, Header: header})
		if err == nil {
			err = l.conn.FlushTimeout(requestTimeout)
		}
		if last := l.conn.LastError(); errors.Is(last, nats.ErrPermissionViolation) {
			err = fmt.Errorf("%w: allow that subject to feedgate's NATS user", last)
		}
		if err != nil {
			return result("permissions", "", err)
		}
	}
	return result("permissions", detail, nil)
}
