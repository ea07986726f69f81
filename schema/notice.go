package schema

// Gap announces that events were, or may have been, missed for good.
type Gap struct {
	Envelope
	Data GapData `json:"data"`
}

// GapData is the data of a [Gap].
type GapData struct {
	Reason GapReason `json:"reason"`
	// After and Before are the positions on each side of the gap, where known.
	After  string `json:"after,omitzero"`
	Before string `json:"before,omitzero"`
}

// GapReason says why events are missing.
type GapReason string

// The reasons for a gap.
const (
	// GapReplayLimit: the feed replayed only the newest events of an outage.
	GapReplayLimit GapReason = "replay_limit"
	// GapExpired: the outage was longer than the feed's retention.
	GapExpired GapReason = "expired"
	// GapCursorRefused: the feed would not resume from the saved position.
	GapCursorRefused GapReason = "cursor_refused"
	// GapNoPosition: the connection broke before there was a position to resume from.
	GapNoPosition GapReason = "no_position"
	// GapStreamLost: records that had been stored are gone from the stream.
	GapStreamLost GapReason = "stream_lost"
	// GapUnreadable: the forum fails to serve these posts, while the rest of it works.
	GapUnreadable GapReason = "unreadable"
	// GapLogReset: the saved position now names another event in the feed's log.
	GapLogReset GapReason = "log_reset"
	// GapStateLost: the checkpoint was lost after older records had expired, so
	// events may be missing or repeated.
	GapStateLost GapReason = "state_lost"
)

// GapReasons lists every [GapReason].
func GapReasons() []GapReason {
	return []GapReason{
		GapReplayLimit, GapExpired, GapCursorRefused, GapNoPosition, GapStreamLost, GapUnreadable, GapLogReset, GapStateLost,
	}
}

// Rejected stands in for upstream input that could not become a record.
type Rejected struct {
	Envelope
	Data RejectedData `json:"data"`
}

// RejectedData is the data of a [Rejected].
type RejectedData struct {
	Reason RejectReason `json:"reason"`
	// Detail explains the reason to a person.
	Detail   string `json:"detail,omitzero"`
	Position string `json:"position,omitzero"`
	// Size is the input's length in bytes, kept or not.
	Size int64 `json:"size"`
	// Bytes is the input, in base64, when it fits in a message.
	Bytes []byte `json:"bytes,omitzero"`
	// Bucket and Object name the input in a JetStream object store when it does not.
	Bucket string `json:"bucket,omitzero"`
	Object string `json:"object,omitzero"`
	// Truncated is true when only the start of the input was kept.
	Truncated bool `json:"truncated,omitzero"`
}

// RejectReason says what was wrong with the input.
type RejectReason string

// The reasons for a rejection.
const (
	RejectInvalidJSON RejectReason = "invalid_json"
	RejectInvalidUTF8 RejectReason = "invalid_utf8"
	RejectTooDeep     RejectReason = "too_deep"
	RejectMissingID   RejectReason = "missing_id"
	RejectUnsafeType  RejectReason = "unsafe_type"
	RejectTooLarge    RejectReason = "too_large"
	// RejectNotAnEvent: an object has no id by the field map, and is no control frame.
	RejectNotAnEvent RejectReason = "not_an_event"
	// RejectJQError: the source's jq program failed on the value, or passed a limit.
	RejectJQError RejectReason = "jq_error"
)

// RejectReasons lists every [RejectReason].
func RejectReasons() []RejectReason {
	return []RejectReason{
		RejectInvalidJSON, RejectInvalidUTF8, RejectTooDeep, RejectMissingID, RejectUnsafeType, RejectTooLarge,
		RejectNotAnEvent, RejectJQError,
	}
}
