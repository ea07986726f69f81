package ingest

import "fmt"

// A Finding is the result of one check by `feedgate doctor`.
type Finding struct {
	// Check names what was tried, in a word or two.
	Check string `json:"check"`
	Level Level  `json:"level"`
	// Detail says what was found.
	Detail string `json:"detail"`
	// Mend says what to do, unless all is well.
	Mend string `json:"mend,omitzero"`
}

// Level grades a [Finding].
type Level string

// The levels of a finding.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)

// A KeyError is a bad setting. The config loader adds the file and the line.
type KeyError struct {
	// Key is the dotted path below the struct that was validated.
	Key string
	// Problem names the cause and the mend, and quotes no secret.
	Problem string
}

// BadKey makes a [KeyError].
func BadKey(key, format string, args ...any) error {
	return &KeyError{Key: key, Problem: fmt.Sprintf(format, args...)}
}

func (e *KeyError) Error() string { return e.Key + ": " + e.Problem }
