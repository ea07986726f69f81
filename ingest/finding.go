package ingest

// A Finding is the result of one check by `feedgate doctor`.
type Finding struct {
	// Check names what was tried, in a word or two.
	Check string `json:"check"`
	Level Level  `json:"level"`
	// Detail says what was found.
	Detail string `json:"detail"`
	// Hint says what to do, unless all is well.
	Hint string `json:"mend,omitzero"`
}

// Level grades a [Finding].
type Level string

// The levels of a finding.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)
