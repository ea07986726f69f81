package resume

import (
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/schema"
)

// An Action is one thing for the caller to do. Actions must be carried out in
// order, and are valid until the next call to the machine.
type Action struct {
	Kind       ActionKind
	Item       *decode.Item
	Gap        *schema.GapData
	Checkpoint *ingest.Checkpoint
	Wait       time.Duration
	Problem    error
}

// ActionKind says what an [Action] asks for.
type ActionKind int

const (
	// Store appends the record of Item.
	Store ActionKind = iota
	// Drop counts Item as a repeat.
	Drop
	// Ignore counts Item as a control frame.
	Ignore
	// Announce appends a record of Gap.
	Announce
	// Save writes Checkpoint, once the records before it are stored.
	Save
	// SetTimer asks for a call to [Machine.Timeout] after Wait. It replaces an earlier timer.
	SetTimer
	// Redial closes a sound connection, and leaves its other frames unread.
	Redial
	// Abandon closes a connection that has failed, because of Problem.
	Abandon
)

// An actionList collects the actions of one call to the machine.
type actionList []Action

func (l *actionList) add(a Action) { *l = append(*l, a) }

func (l *actionList) reset() {
	clear(*l)
	*l = (*l)[:0]
}
