package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

const defaultDuplicateWindow = 10 * time.Minute

func streamConfig(c *conn.Conn, settings Settings, kind schema.Kind) jetstream.StreamConfig {
	window := cmp.Or(settings.DuplicateWindow, defaultDuplicateWindow)
	config := jetstream.StreamConfig{
		Name:               c.Names.Stream(kind),
		Description:        "Records from feedgate",
		Subjects:           []string{c.Names.Subject(kind.Subjects())},
		Replicas:           max(settings.Replicas, 1),
		Duplicates:         min(window, cmp.Or(settings.MaxAge, window)),
		MaxAge:             settings.MaxAge,
		MaxBytes:           cmp.Or(settings.MaxBytes, -1),
		Discard:            jetstream.DiscardNew, // a full stream holds sources back
		AllowBatchPublish:  c.ServerAtLeast(conn.FastIngestSince),
		AllowAtomicPublish: c.ServerAtLeast(conn.AtomicSince),
	}
	// Compression costs the server a third more CPU for each record. That would
	// slow a feed's bursts, but a forum's rate limit hides it.
	if kind == schema.KindDiscourse && c.ServerAtLeast(conn.ErasesCompressedSince) {
		config.Compression = jetstream.S2Compression
	}
	return config
}

func createStream(ctx context.Context, c *conn.Conn, settings Settings, want jetstream.StreamConfig) error {
	_, err := c.JS.CreateStream(ctx, want)
	if conn.ErrorCode(err) == codeInvalidConfig && settings.DuplicateWindow == 0 {
		// The default window may be over the server's limit. Given none, the server picks one within it.
		want.Duplicates = 0
		_, err = c.JS.CreateStream(ctx, want)
	}
	return err
}

// EnsureStream opens the kind's stream, creating it if it is missing.
func EnsureStream(ctx context.Context, c *conn.Conn, settings Settings, kind schema.Kind) (*stream.Stream, error) {
	want := streamConfig(c, settings, kind)
	s, err := stream.Open(ctx, c, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if err := createStream(ctx, c, settings, want); err != nil {
			return nil, explainCreate(c, "stream "+want.Name, err)
		}
		s, err = stream.Open(ctx, c, want.Name)
	}
	if err != nil {
		return nil, c.Explain("open stream "+want.Name, err)
	}
	if err := CheckStream(s, settings, kind); err != nil {
		return nil, err
	}
	return s, nil
}

// CheckStream returns an error if the stream has a setting that cannot work.
func CheckStream(s *stream.Stream, settings Settings, kind schema.Kind) error {
	for _, f := range ReviewStream(s, settings, kind) {
		if f.Level == ingest.Fail {
			return conn.SetupErrorf("%s: %s", f.Detail, f.Hint)
		}
	}
	return nil
}

// ReviewStream lists the settings of an existing stream that cannot work, and
// those that may surprise.
func ReviewStream(s *stream.Stream, settings Settings, kind schema.Kind) []ingest.Finding {
	got := s.Info().Config
	want := streamConfig(s.Conn(), settings, kind)
	var findings []ingest.Finding
	check := func(bad bool, level ingest.Level, detail, hint string) {
		if bad {
			findings = append(findings, ingest.Finding{
				Check: "stream " + got.Name, Level: level, Detail: "stream " + got.Name + " " + detail, Hint: hint,
			})
		}
	}
	const recreate = "delete the stream, or set nats.prefix to use others"
	edit := func(flag string, value any) string { return editCommand("stream", got.Name, flag, value) }
	check(!slices.Contains(got.Subjects, want.Subjects[0]), ingest.Fail,
		fmt.Sprintf("has the subjects %q, without %s", got.Subjects, want.Subjects[0]), edit("subjects", "'"+want.Subjects[0]+"'"))
	wrongRetention := fmt.Sprintf("has %s retention, but recovery needs limits retention", got.Retention)
	check(got.Retention == jetstream.InterestPolicy, ingest.Fail, wrongRetention, edit("retention", "limits"))
	check(got.Retention == jetstream.WorkQueuePolicy, ingest.Fail, wrongRetention, recreate)
	check(got.Sealed, ingest.Fail, "is sealed", recreate)
	check(got.NoAck, ingest.Fail, "has no_ack set, so nothing proves that a record is stored", edit("ack", true))
	check(got.MaxMsgsPerSubject > 0, ingest.Fail,
		"has max_msgs_per_subject set, which drops records", edit("max-msgs-per-subject", -1))

	check(got.Storage != jetstream.FileStorage, ingest.Warn, "has memory storage, so a restart of the broker empties it", recreate)
	check(got.Discard == jetstream.DiscardOld && (got.MaxBytes > 0 || got.MaxMsgs > 0), ingest.Warn,
		"has discard set to old, so it drops records when full", edit("discard", "new"))
	check(want.AllowBatchPublish && !got.AllowBatchPublish, ingest.Warn,
		"does not have allow_batched set, so appends are slower", edit("allow-fast", true))
	needsAtomic := want.AllowAtomicPublish && (settings.SyncsAlways || !want.AllowBatchPublish)
	check(needsAtomic && !got.AllowAtomicPublish, ingest.Warn,
		"does not have allow_atomic set, so appends are slower", edit("allow-batch", true))
	check(got.PersistMode == jetstream.AsyncPersistMode, ingest.Warn,
		"has async persistence, so a killed server loses records that it acknowledged", recreate)
	check(got.SubjectTransform != nil, ingest.Warn,
		"has a subject transform, so filters on the documented subjects can miss records",
		fmt.Sprintf("run `nats stream edit %s --no-transform`", got.Name))
	check(nearlyFull(s.Info()), ingest.Warn,
		fmt.Sprintf("is over 90%% of its limit of %d bytes, at which it holds the sources back", got.MaxBytes),
		fmt.Sprintf("run `nats stream purge %s --keep=N`, or raise its max_bytes", got.Name))

	differs := func(key string, got, want any) string {
		return fmt.Sprintf("has %s %v, not the config's %v", key, got, want)
	}
	check(settings.Replicas != 0 && got.Replicas != want.Replicas, ingest.Warn,
		differs("replicas", got.Replicas, want.Replicas), edit("replicas", want.Replicas))
	check(settings.MaxAge != 0 && got.MaxAge != want.MaxAge, ingest.Warn,
		differs("max_age", got.MaxAge, want.MaxAge), edit("max-age", want.MaxAge))
	check(settings.MaxBytes != 0 && got.MaxBytes != want.MaxBytes, ingest.Warn,
		differs("max_bytes", got.MaxBytes, want.MaxBytes), edit("max-bytes", want.MaxBytes))
	check(settings.DuplicateWindow != 0 && got.Duplicates != want.Duplicates, ingest.Warn,
		differs("duplicate_window", got.Duplicates, want.Duplicates), edit("dupe-window", want.Duplicates))
	return findings
}
