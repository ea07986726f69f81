package inspect

import (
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
	"github.com/feedgate/feedgate/schema"
)

// probeKey cannot be a source's key or one of its parts. Having a dot, it is not listed as a source either.
const probeKey = "=doctor.probe"

// probeSize is more than most records take, so storage that refuses records refuses the probe.
const probeSize = 4 << 10

// diagnoseWrite stores a value in a bucket, and removes it again. The buckets
// share the streams' disk and quota, and no subscriber reads them.
func diagnoseWrite(ctx context.Context, c *conn.Conn, bucket string) ingest.Finding {
	finding := ingest.Finding{Check: "write to " + bucket, Level: ingest.Fail}
	kv, err := c.JS.KeyValue(ctx, bucket)
	if err != nil {
		return result(finding.Check, "", c.Explain("open it", err))
	}
	behind, err := c.JS.Stream(ctx, "KV_"+bucket)
	if err != nil {
		return result(finding.Check, "", c.Explain("open it", err))
	}
	// Deleting a key would leave a marker. Purging its subject leaves nothing.
	purge := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), conn.RequestTimeout)
		defer cancel()
		if err := behind.Purge(ctx, jetstream.WithPurgeSubject("$KV."+bucket+"."+probeKey)); err != nil {
			return c.Explain("remove the test value", err)
		}
		return nil
	}
	expires := behind.CachedInfo().Config.MaxAge > 0
	// A first purge shows whether this user may clean up.
	denied := purge()
	mayPurge := !conn.IsSetupError(denied)
	if !mayPurge && !expires {
		finding.Level = ingest.Warn
		finding.Detail = fmt.Sprint("not tried, as the value would stay: ", denied)
		return finding
	}

	write, cancel := context.WithTimeout(ctx, conn.RequestTimeout)
	defer cancel()
	if _, err := kv.Put(write, probeKey, make([]byte, probeSize)); err != nil {
		finding.Detail = explainWrite(c, "KV_"+bucket, err).Error()
		if mayPurge {
			_ = purge() // a write that got no answer may be stored
		}
		return finding
	}
	if !mayPurge {
		return result(finding.Check, "stored a test value, which expires by itself", nil)
	}
	return result(finding.Check, "stored a test value, and removed it", purge())
}

func explainWrite(c *conn.Conn, stream string, err error) error {
	unanswered := errors.Is(err, context.DeadlineExceeded)
	err = c.Explain("store a test value", conn.ExplainRefusal(stream, err))
	switch {
	case !unanswered || conn.IsSetupError(err):
		return err
	case c.NATS.ConnectedServerName() == embedded.ServerName:
		return fmt.Errorf("%w: make room on its disk, or raise the limit that the gateway's log names; "+
			"the gateway then restarts it by itself", embedded.ErrCannotWrite)
	}
	return conn.ErrWritesIgnored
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
		if source.State == status.HeldBack || strings.Contains(source.Problem, embedded.ErrCannotWrite.Error()) {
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
