package erasure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// stepSize is how many digests or notices go in one command. It keeps a command below 64 kB.
const stepSize = 500

// Options describe an erasure.
type Options struct {
	Conn   *conn.Conn
	Origin ingest.Origin
	Target Target
	// Instruct has the source's owner carry out a step.
	Instruct func(context.Context, Step) error
	// Progress is called for each message that is read, stored or deleted, so it must be quick.
	Progress func(Progress)
}

// Progress says how far one stage of an erasure has come.
type Progress struct {
	Stage       Stage
	Done, Total uint64
}

// A Stage is a part of an erasure.
type Stage string

// The stages, in order.
const (
	Searching Stage = "searching"
	Notifying Stage = "telling subscribers"
	Deleting  Stage = "deleting"
)

// A Job is one erasure. It may be interrupted at any point, and a new Job then does the rest.
type Job struct {
	opts   Options
	search search
	plan   plan
}

// Find reads the stream and the object store once, and changes nothing.
func Find(ctx context.Context, opts Options) (*Job, error) {
	bucket := opts.Conn.Names.CursorBucket()
	cursors, err := stream.OpenBucket(ctx, opts.Conn, bucket)
	if err != nil {
		return nil, opts.Conn.Explain("open bucket "+bucket, err)
	}
	var list List
	if err := list.Load(ctx, cursors, opts.Origin.Name); err != nil {
		return nil, err
	}
	j := &Job{opts: opts, search: search{conn: opts.Conn, finder: newFinder(opts.Origin, opts.Target, list.Erased)}}
	return j, j.replan(ctx)
}

// Counts says what the erasure covers, as far as it has read.
func (j *Job) Counts() Counts { return j.plan.counts }

// Leftovers is how many of the counted records an unfinished erasure left, whatever its target was.
func (j *Job) Leftovers() int { return j.search.finder.leftovers }

// Run erases. The order makes every interruption safe: first nothing new can be
// stored, then subscribers are told, and only then does the evidence go.
func (j *Job) Run(ctx context.Context) error {
	if err := checkErasable(j.search.records); err != nil {
		return err
	}
	if err := checkMayDelete(ctx, j.search.records); err != nil {
		return err
	}
	if err := j.suppress(ctx); err != nil {
		return err
	}
	if err := j.notify(ctx); err != nil {
		return err
	}
	return j.deleteAll(ctx)
}

func (j *Job) replan(ctx context.Context) error {
	if err := j.search.catchUp(ctx, j.progress(Searching)); err != nil {
		return err
	}
	found, err := j.search.findings(ctx)
	if err != nil {
		return err
	}
	j.plan = planRules{
		origin: j.opts.Origin, target: j.opts.Target, keyed: j.opts.Conn.Names.Keyed,
		headRemoved: j.search.records.Info().State.FirstSeq > 1,
	}.plan(found)
	return nil
}

// suppress has the owner drop the target's records from now on, and then adds
// to the plan what was stored meanwhile. That may be more posts to suppress.
func (j *Job) suppress(ctx context.Context) error {
	for listed := 0; listed < len(j.plan.suppress); {
		if err := j.list(ctx, j.plan.suppress); err != nil {
			return err
		}
		listed = len(j.plan.suppress)
		if err := j.replan(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) notify(ctx context.Context) error {
	done := 0
	for notices := range slices.Chunk(j.plan.notices, stepSize) {
		// The owner reads the stream from After on while its source waits, so keep that part short.
		current, err := j.search.records.Reopen(ctx)
		if err != nil {
			return j.opts.Conn.Explain("open stream "+j.search.records.Name(), err)
		}
		if err := j.opts.Instruct(ctx, Step{Notices: notices, After: current.Info().State.LastSeq}); err != nil {
			return fmt.Errorf("store the delete records: %w", err)
		}
		done += len(notices)
		j.progress(Notifying)(uint64(done), uint64(len(j.plan.notices)))
	}
	return nil
}

// deleteAll lists the messages before it deletes them. So recovery does not take
// their absence for a loss, and a later Job finds the ones that are left.
func (j *Job) deleteAll(ctx context.Context) error {
	var digests []Digest
	all := slices.Concat(j.plan.records, j.plan.objectMessages)
	for _, message := range all {
		digests = append(digests, message.digest)
	}
	if err := j.list(ctx, digests); err != nil {
		return err
	}
	for i, message := range all {
		from := j.search.records
		if i >= len(j.plan.records) {
			from = j.search.objects
		}
		if err := secureDelete(ctx, from, message); err != nil {
			return j.opts.Conn.Explain(fmt.Sprintf("delete message %d of stream %s", message.sequence, from.Name()), err)
		}
		j.progress(Deleting)(uint64(i+1), uint64(len(all)))
	}
	return nil
}

func (j *Job) list(ctx context.Context, digests []Digest) error {
	for some := range slices.Chunk(digests, stepSize) {
		if err := j.opts.Instruct(ctx, Step{List: some}); err != nil {
			return fmt.Errorf("add to the source's list of erasures: %w", err)
		}
	}
	return nil
}

func (j *Job) progress(stage Stage) func(done, total uint64) {
	return func(done, total uint64) { j.opts.Progress(Progress{Stage: stage, Done: done, Total: total}) }
}

// checkErasable returns an error if the broker cannot delete the stream's messages securely.
func checkErasable(s *stream.Stream) error {
	config := s.Info().Config
	switch {
	case config.DenyDelete:
		return fmt.Errorf("stream %s has deny_delete set, so nothing can be erased from it", config.Name)
	case config.Compression != jetstream.NoCompression && !s.Conn().ServerAtLeast(conn.ErasesCompressedSince):
		return fmt.Errorf("stream %s is compressed, and a secure delete by nats-server %s can corrupt other records: "+
			"upgrade every server to 2.%d or later", config.Name, s.Conn().NATS.ConnectedServerVersion(), conn.ErasesCompressedSince)
	}
	return nil
}

// checkMayDelete finds a user who may not delete, before anything is changed. It sends a
// request with no body, which the server refuses if it gets it, and ignores if it is not permitted.
func checkMayDelete(ctx context.Context, s *stream.Stream) error {
	c := s.Conn()
	prefix := cmp.Or(c.JS.Options().APIPrefix, jetstream.DefaultAPIPrefix)
	if domain := c.JS.Options().Domain; domain != "" {
		prefix = "$JS." + domain + ".API"
	}
	ctx, cancel := context.WithTimeout(ctx, conn.RequestTimeout)
	defer cancel()
	_, err := c.NATS.RequestWithContext(ctx, strings.TrimSuffix(prefix, ".")+".STREAM.MSG.DELETE."+s.Name(), nil)
	if err != nil {
		return fmt.Errorf("erasing needs a NATS user who may delete messages, such as admin: %w", c.Explain("delete from stream "+s.Name(), err))
	}
	return nil
}

// secureDelete has the broker overwrite a message. It leaves alone another
// message that has taken the sequence, as after a lost tail.
func secureDelete(ctx context.Context, s *stream.Stream, message ref) error {
	present, err := isPresent(ctx, s, message)
	if err != nil || !present {
		return err
	}
	deleteErr := s.SecureDelete(ctx, message.sequence)
	if !errors.Is(deleteErr, jetstream.ErrMsgDeleteUnsuccessful) {
		return deleteErr
	}
	// The message may have expired just now.
	if present, err = isPresent(ctx, s, message); err != nil || !present {
		return err
	}
	return deleteErr
}

func isPresent(ctx context.Context, s *stream.Stream, message ref) (bool, error) {
	found, err := s.At(ctx, message.sequence)
	return found != nil && refOf(*found) == message, err
}
