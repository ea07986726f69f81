package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/publish/embedded"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// probeKey cannot be a source's key or one of its parts. Having a dot, it is not listed as a source either.
const probeKey = "=doctor.probe"

// probeSize is more than most records take, so storage that refuses records refuses the probe.
const probeSize = 4 << 10

// diagnoseWrite stores a value in a bucket, and removes it again. The buckets
// share the streams' disk and quota, and no subscriber reads them.
func diagnoseWrite(ctx context.Context, c *conn.Conn, name string) ingest.Finding {
	check := "write to " + name
	bucket, err := stream.OpenBucket(ctx, c, name)
	if err != nil {
		return result(check, "", c.Explain("open it", err))
	}
	// A first purge shows whether this user may clean up.
	denied := purgeProbe(ctx, bucket)
	mayPurge := !conn.IsSetupError(denied)
	if !mayPurge && bucket.TTL() == 0 {
		return ingest.Finding{Check: check, Level: ingest.Warn, Detail: fmt.Sprint("not tried, as the value would stay: ", denied)}
	}

	writeErr := putProbe(ctx, bucket)
	if !mayPurge {
		return result(check, "stored a test value, which expires by itself", writeErr)
	}
	purgeErr := purgeProbe(ctx, bucket) // also after an error: a write that got no answer may be stored
	return result(check, "stored a test value, and removed it", cmp.Or(writeErr, purgeErr))
}

func putProbe(ctx context.Context, bucket *stream.Bucket) error {
	ctx, cancel := context.WithTimeout(ctx, conn.RequestTimeout)
	defer cancel()
	_, err := bucket.KV.Put(ctx, probeKey, make([]byte, probeSize))
	if err == nil {
		return nil
	}
	err = bucket.Stream.ExplainWrite(ctx, err)
	if errors.Is(err, conn.ErrWritesIgnored) && bucket.Stream.Conn().NATS.ConnectedServerName() == embedded.ServerName {
		return fmt.Errorf("%w: make room on its disk, or raise the limit that the gateway's log names; "+
			"the gateway then restarts it by itself", embedded.ErrCannotWrite)
	}
	return err
}

// purgeProbe leaves nothing of the probe, where deleting its key would leave a
// marker. It goes ahead even if the doctor was interrupted.
func purgeProbe(ctx context.Context, bucket *stream.Bucket) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), conn.RequestTimeout)
	defer cancel()
	c := bucket.Stream.Conn()
	behind, err := c.JS.Stream(ctx, bucket.Stream.Name())
	if err == nil {
		err = behind.Purge(ctx, jetstream.WithPurgeSubject("$KV."+bucket.Name()+"."+probeKey))
	}
	if err != nil {
		return c.Explain("remove the test value", err)
	}
	return nil
}

// diagnoseOwners repeats what the sources' owners say of the broker. Only they
// write to the streams, and one stream can be full or broken on its own.
func (in *Inspector) diagnoseOwners(ctx context.Context) []ingest.Finding {
	sources, err := in.Sources(ctx)
	if err != nil {
		return []ingest.Finding{result("sources", "", err)}
	}
	var findings []ingest.Finding
	for _, source := range sources {
		if source.State == status.HeldBack {
			findings = append(findings, ingest.Finding{
				Check: "source " + source.Name, Level: ingest.Fail, Detail: fmt.Sprintf("%s: %s", source.State, source.Problem),
			})
		}
	}
	return findings
}

// diagnosePermissions publishes where the gateway stores records. The messages
// expect a stream that cannot exist, and are marked to be traced and not delivered.
func diagnosePermissions(c *conn.Conn, kinds []schema.Kind) ingest.Finding {
	detail := "may write the buckets"
	subjects := []string{"$KV." + c.Names.CursorBucket() + "." + probeKey, "$KV." + c.Names.LeaseBucket() + "." + probeKey}
	if c.ServerAtLeast(conn.TracingSince) { // an older server would deliver them to plain subscribers
		detail += " and the streams"
		for _, kind := range kinds {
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
		if last := c.NATS.LastError(); errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), subject) {
			err = fmt.Errorf("%w: allow that subject to feedgate's NATS user", last)
		}
		if err != nil {
			return result("permissions", "", err)
		}
	}
	return result("permissions", detail, nil)
}
