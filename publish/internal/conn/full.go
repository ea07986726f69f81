package conn

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// restartAdvice is for nats-server's write errors, which outlast their cause.
const restartAdvice = "after a failed write to its disk, nats-server takes no more writes until it is restarted: " +
	"check its log, free disk space or file descriptors, and restart it"

// ErrWritesIgnored means that the broker answers requests, but acknowledges no write.
var ErrWritesIgnored = errors.New("NATS answers requests but does not acknowledge writes; " + restartAdvice)

// A FullError means that the broker refused a write for lack of room. It stored
// nothing, so the same write can be tried again.
type FullError struct {
	error
	// OwnLimit says that the stream or bucket has met its own limit, so others still take writes.
	OwnLimit bool
}

func (e FullError) Unwrap() error { return e.error }

// IsFull reports whether err has a [FullError] in it.
func IsFull(err error) bool {
	_, ok := errors.AsType[FullError](err)
	return ok
}

// ExplainRefusal turns the error of a write to a stream into a [FullError] that
// says how to make room, if that is its meaning. It returns other errors as they are.
func ExplainRefusal(stream string, err error) error {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return err
	}
	const makeRoom = "or remove old records with `nats stream purge --keep`"
	switch refusal.ErrorCode {
	case CodeServerFull:
		return FullError{error: fmt.Errorf("the NATS server's storage is full (%w): raise its limit (max_file_store), %s", refusal, makeRoom)}
	case CodeAccountFull:
		return FullError{error: fmt.Errorf("the NATS account's storage is full (%w): raise its limit (max_file), %s", refusal, makeRoom)}
	case CodeStoreFailed:
		// The code covers a stream's own limits and, on older servers, errors from the disk.
		if !strings.HasPrefix(refusal.Description, "maximum ") {
			return FullError{error: fmt.Errorf("NATS cannot write stream %s (%w); %s", stream, refusal, restartAdvice)}
		}
		full := fmt.Errorf("stream %s is full (%w): raise its limit, %s", stream, refusal, makeRoom)
		if bucket, isBucket := strings.CutPrefix(stream, "KV_"); isBucket { // a purge would destroy the sources' state
			full = fmt.Errorf("bucket %s is full (%w): raise its limit with `nats kv edit %[1]s --max-bucket-size`", bucket, refusal)
		}
		return FullError{error: full, OwnLimit: true}
	}
	return err
}

// TakesNoWrites reports whether err shows that the server or the account as a whole can store nothing.
func TakesNoWrites(err error) bool {
	full, ok := errors.AsType[FullError](err)
	return ok && !full.OwnLimit || errors.Is(err, ErrWritesIgnored)
}
