// Package command carries a command to a source's owner, and the answer back,
// over core NATS. Nothing is stored, so the sender repeats a command until it
// has an answer, and every command must be safe to repeat.
//
// The subject ends in the token of the source's lease. So only the present
// owner hears a command: not one that was frozen while it lost the lease, nor
// a source with the same name in another JetStream domain.
package command

import (
	"errors"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
)

// heartbeatInterval is how often an owner says that it is still working on a command.
const heartbeatInterval = time.Second

var (
	// ErrNoOwner means that no process holds the source's lease.
	ErrNoOwner = errors.New("no gateway runs the source")
	// ErrStopped means that the source waits for a person. It keeps its lease, and takes no command but an erasure.
	ErrStopped = errors.New("the source has stopped")
	// ErrInterrupted means that the owner gave the command up, and that it should be sent again.
	ErrInterrupted = errors.New("the source restarted or changed its owner during the command")
)

// Subject is where the holder of a source's lease takes commands.
func Subject(names conn.Names, source, token string) string {
	return names.Subject("feedgate.command." + source + "." + token)
}

// An answer is one message from the owner to the sender.
type answer struct {
	State  state         `json:"state"`
	Result ingest.Result `json:"result,omitzero"`
	Error  string        `json:"error,omitzero"`
}

type state string

const (
	// working is a heartbeat. Each of the other states ends the exchange.
	working     state = "working"
	done        state = "done"
	failed      state = "failed"
	unsupported state = "unsupported"
	interrupted state = "interrupted"
	// busy means that the owner has too many commands, and has not started this one.
	busy state = "busy"
)

func finalAnswer(result ingest.Result, err error) answer {
	switch {
	case err == nil:
		return answer{State: done, Result: result}
	case errors.Is(err, ingest.ErrUnsupported):
		return answer{State: unsupported}
	case errors.Is(err, ErrInterrupted):
		return answer{State: interrupted}
	}
	return answer{State: failed, Result: result, Error: err.Error()}
}
