package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

// A stream is a handle whose reads go to the leader: a replica's can be stale.
// It also reads the stream behind a bucket.
type stream struct{ jetstream.Stream }

func openStream(ctx context.Context, l *link, name string) (stream, error) {
	s, err := l.js.Stream(ctx, name)
	if err != nil {
		return stream{}, err
	}
	s.CachedInfo().Config.AllowDirect = false // nats.go has no option for this
	return stream{s}, nil
}

// at returns the message with this sequence, or nil.
func (s stream) at(ctx context.Context, sequence uint64) (*jetstream.RawStreamMsg, error) {
	return found(s.GetMsg(ctx, sequence))
}

// from returns the first message at or after this sequence, or nil.
func (s stream) from(ctx context.Context, sequence uint64) (*jetstream.RawStreamMsg, error) {
	return found(s.GetMsg(ctx, sequence, jetstream.WithGetMsgSubject(">")))
}

func found(msg *jetstream.RawStreamMsg, err error) (*jetstream.RawStreamMsg, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

func msgID(msg *jetstream.RawStreamMsg) string { return msg.Header.Get(jetstream.MsgIDHeader) }

func (b *Broker) streamConfig(l *link, kind schema.Kind) jetstream.StreamConfig {
	c := b.opts.NATS
	window := cmp.Or(c.DuplicateWindow, DefaultDuplicateWindow)
	return jetstream.StreamConfig{
		Name:              c.streamName(kind),
		Description:       "Records from feedgate",
		Subjects:          []string{c.subject(kind.Subjects())},
		Replicas:          max(c.Replicas, 1),
		Duplicates:        min(window, cmp.Or(c.MaxAge, window)),
		MaxAge:            c.MaxAge,
		MaxBytes:          cmp.Or(c.MaxBytes, -1),
		Discard:           jetstream.DiscardNew, // a full stream holds sources back
		AllowBatchPublish: l.serverAtLeast(fastIngestSince),
	}
}

// ensureStream opens the kind's stream, creating it if it is missing.
func (b *Broker) ensureStream(ctx context.Context, l *link, kind schema.Kind) (stream, error) {
	want := b.streamConfig(l, kind)
	s, err := openStream(ctx, l, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if _, err := l.js.CreateStream(ctx, want); err != nil {
			return stream{}, l.explainCreate("stream "+want.Name, err)
		}
		s, err = openStream(ctx, l, want.Name)
	}
	if err != nil {
		return stream{}, l.explain("open stream "+want.Name, err)
	}
	for _, f := range b.reviewStream(l, kind, s.CachedInfo().Config) {
		if f.Level == ingest.Fail {
			return stream{}, setupErrorf("%s: %s", f.Detail, f.Hint)
		}
	}
	return s, nil
}

// JetStream's error codes that nats.go does not name.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeNoPeers          jetstream.ErrorCode = 10005
	codeServerFull       jetstream.ErrorCode = 10023
	codeTooManyStreams   jetstream.ErrorCode = 10027
	codeStorageTooSmall  jetstream.ErrorCode = 10047
	codeSubjectOverlap   jetstream.ErrorCode = 10065
	codeNotClustered     jetstream.ErrorCode = 10074
	codeStoreFailed      jetstream.ErrorCode = 10077
	codeMaxBytesRequired jetstream.ErrorCode = 10113
	codeDuplicatePending jetstream.ErrorCode = 10158
)

func errorCode(err error) jetstream.ErrorCode {
	if e, ok := errors.AsType[*jetstream.APIError](err); ok {
		return e.ErrorCode
	}
	return 0
}

func (l *link) explainCreate(what string, err error) error {
	switch errorCode(err) {
	case codeSubjectOverlap:
		return setupErrorf("create %s: %w: set nats.prefix, or take those subjects from the other stream", what, err)
	case codeNotClustered:
		return setupErrorf("create %s: %w: set nats.replicas to 1, or use a cluster", what, err)
	case codeStorageTooSmall:
		return setupErrorf("create %s: %w: lower nats.max_bytes, or give JetStream more storage", what, err)
	case codeMaxBytesRequired:
		return setupErrorf("create %s: %w: set nats.max_bytes, and create the buckets with a limit yourself", what, err)
	case codeNoPeers: // the cluster may still be forming
		return fmt.Errorf("create %s: %w: nats.replicas needs as many running servers", what, err)
	}
	return l.explain("create "+what, err)
}

// reviewStream lists the settings of an existing stream that cannot work, and
// those that may surprise. feedgate never alters a stream.
func (b *Broker) reviewStream(l *link, kind schema.Kind, got jetstream.StreamConfig) []ingest.Finding {
	want := b.streamConfig(l, kind)
	var findings []ingest.Finding
	check := func(bad bool, level ingest.Level, detail, mend string) {
		if bad {
			findings = append(findings, ingest.Finding{
				Check: "stream " + got.Name, Level: level, Detail: "stream " + got.Name + " " + detail, Hint: mend,
			})
		}
	}
	const recreate = "delete the stream, or set nats.prefix to use others"
	edit := func(flag string, value any) string {
		return fmt.Sprintf("run `nats stream edit %s --%s=%v`", got.Name, flag, value)
	}
	check(!slices.Contains(got.Subjects, want.Subjects[0]), ingest.Fail,
		fmt.Sprintf("has the subjects %q, without %s", got.Subjects, want.Subjects[0]), edit("subjects", "'"+want.Subjects[0]+"'"))
	check(got.Retention != jetstream.LimitsPolicy, ingest.Fail,
		fmt.Sprintf("has %s retention, but recovery needs limits retention", got.Retention), recreate)
	check(got.Sealed, ingest.Fail, "is sealed", recreate)
	check(got.NoAck, ingest.Fail, "has no_ack set, so nothing proves that a record is stored", edit("ack", true))
	check(got.MaxMsgsPerSubject > 0, ingest.Fail,
		"has max_msgs_per_subject set, which drops records", edit("max-msgs-per-subject", -1))

	check(got.Storage != jetstream.FileStorage, ingest.Warn, "has memory storage, so a restart of the broker empties it", recreate)
	check(got.Discard == jetstream.DiscardOld && (got.MaxBytes > 0 || got.MaxMsgs > 0), ingest.Warn,
		"has discard set to old, so it drops records when full", edit("discard", "new"))
	check(want.AllowBatchPublish && !got.AllowBatchPublish, ingest.Warn,
		"does not have allow_batched set, so appends are slower", edit("allow-fast", true))

	c := b.opts.NATS
	differs := func(key string, got, want any) string {
		return fmt.Sprintf("has %s %v, not the config's %v", key, got, want)
	}
	check(c.Replicas != 0 && got.Replicas != want.Replicas, ingest.Warn,
		differs("replicas", got.Replicas, want.Replicas), edit("replicas", want.Replicas))
	check(c.MaxAge != 0 && got.MaxAge != want.MaxAge, ingest.Warn,
		differs("max_age", got.MaxAge, want.MaxAge), edit("max-age", want.MaxAge))
	check(c.MaxBytes != 0 && got.MaxBytes != want.MaxBytes, ingest.Warn,
		differs("max_bytes", got.MaxBytes, want.MaxBytes), edit("max-bytes", want.MaxBytes))
	check(c.DuplicateWindow != 0 && got.Duplicates != want.Duplicates, ingest.Warn,
		differs("duplicate_window", got.Duplicates, want.Duplicates), edit("dupe-window", want.Duplicates))
	return findings
}
