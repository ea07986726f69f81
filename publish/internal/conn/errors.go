package conn

import (
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's error codes that nats.go does not name.
const (
	CodeAccountFull      jetstream.ErrorCode = 10002
	CodeNoPeers          jetstream.ErrorCode = 10005
	CodeServerFull       jetstream.ErrorCode = 10023
	CodeTooManyStreams   jetstream.ErrorCode = 10027
	CodeStorageTooSmall  jetstream.ErrorCode = 10047
	CodeSubjectOverlap   jetstream.ErrorCode = 10065
	CodeNotClustered     jetstream.ErrorCode = 10074
	CodeStoreFailed      jetstream.ErrorCode = 10077
	CodeMaxBytesRequired jetstream.ErrorCode = 10113
	CodeDuplicatePending jetstream.ErrorCode = 10158
)

// ErrorCode returns the JetStream error code in err, or zero.
func ErrorCode(err error) jetstream.ErrorCode {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiErr.ErrorCode
	}
	return 0
}

type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// SetupErrorf reports a fault in feedgate's settings or the broker's, which no retry will cure.
func SetupErrorf(format string, args ...any) error { return setupError{fmt.Errorf(format, args...)} }

// IsSetupError reports whether err came from [SetupErrorf].
func IsSetupError(err error) bool {
	_, ok := errors.AsType[setupError](err)
	return ok
}

// Explain says what was being done when a JetStream request failed, and what to try.
func (c *Conn) Explain(doing string, err error) error {
	denied := c.denied.Swap(nil)
	switch {
	case denied != nil:
		return SetupErrorf("%s: %w: allow that subject to this NATS user, or connect as another", doing, *denied)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return SetupErrorf("%s: JetStream is disabled: start nats-server with -js, and enable it for feedgate's account", doing)
	case errors.Is(err, nats.ErrNoResponders): // not a setup error: a server that is starting or stopping says this too
		return fmt.Errorf("%s: %w: check that nats-server runs with JetStream (-js)", doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}
