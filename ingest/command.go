package ingest

import (
	"errors"
	"net/http"
	"time"
)

// A Command asks a source's owner to do something now. Exactly one field is
// set. It travels as JSON, from a tool or from another replica.
type Command struct {
	Refetch *Refetch `json:"refetch,omitzero"`
	Retry   *Retry   `json:"retry,omitzero"`
}

// Refetch asks a forum to read things again, and to publish what changed.
type Refetch struct {
	PostIDs  []int64 `json:"post_ids,omitzero"`
	TopicIDs []int64 `json:"topic_ids,omitzero"`
	// Categories asks for the list of categories.
	Categories bool `json:"categories,omitzero"`
	// Background asks for the reply once the work is queued, not once it is done.
	Background bool `json:"background,omitzero"`
}

// Retry asks a feed to convert its stored rejected input again.
type Retry struct {
	// Since is the earliest time at which the input was stored. Zero means all.
	Since time.Time `json:"since,omitzero"`
}

// A Result counts what a command did.
type Result struct {
	// Stored counts the new records.
	Stored int `json:"stored"`
	// Unchanged counts the posts or events that the stream already had.
	Unchanged int `json:"unchanged"`
	// Rejected counts the inputs that still cannot become a record.
	Rejected int `json:"rejected"`
}

// ErrUnsupported is the reply to a command that is for another kind of source.
var ErrUnsupported = errors.New("this kind of source does not take that command")

// A Request is a command that has reached its source.
type Request struct {
	Command Command
	// History is valid for as long as the Log that the request came from.
	History History
	// Reply answers the sender, and never blocks. Call it once. If Run returns
	// first, the sender is told to try again.
	Reply func(Result, error)
}

// A History reads what one source has stored. Unlike a [Log], it may be used
// from any goroutine, and its errors do not end the source's run.
type History interface {
	// Records calls each for the source's records, in order, up to the stream's
	// present end. each must not keep body.
	Records(each func(body []byte) error) error
	// Attachment returns the rejected input that a record names in its object field.
	Attachment(name string) ([]byte, error)
}

// A WebhookReceiver is a [Source] whose upstream can call the gateway. Any
// replica takes the call, and sends the command on to the source's owner.
type WebhookReceiver interface {
	// Webhook checks a call's signature, and returns what to do about the call.
	// The zero Command means nothing. It uses no network, and is safe for concurrent use.
	Webhook(header http.Header, body []byte) (Command, error)
}

// ErrBadSignature is the error for a webhook call that is unsigned, or signed
// with another secret.
var ErrBadSignature = errors.New("the signature is missing or wrong")
