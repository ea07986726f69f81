package overview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/status"
)

// Hint says what a person can do about a state. It is empty if nothing is needed.
func Hint(state status.Phase) string { return hints[state] }

var hints = map[status.Phase]string{
	status.Stopped:  "It waits for a person. Remove the cause, then restart the gateway.",
	status.HeldBack: "It resumes by itself once the broker takes writes. `feedgate doctor` shows which limit was reached.",
	status.Failing:  "It keeps trying. If the cause is in the config, `feedgate doctor` says what to change.",
	NoOwner:         "No gateway runs it. Start one that has it in its config.",
	Unclaimed:       "A checkpoint with no owner, and no source of that name in this config.",
}

// byUrgency lists the states, with those that most need a person first.
var byUrgency = []status.Phase{
	status.Stopped, status.HeldBack, status.Failing, NoOwner, NotStarted, status.Starting, status.Running, status.Standby, Unclaimed,
}

// CompareUrgency orders states, with those that most need a person first.
func CompareUrgency(a, b status.Phase) int {
	return cmp.Compare(slices.Index(byUrgency, a), slices.Index(byUrgency, b))
}

// A StateCount is how many sources are in one state.
type StateCount struct {
	State status.Phase
	Count int
}

func (c StateCount) String() string { return fmt.Sprintf("%d %s", c.Count, c.State) }

// CountStates returns the states that occur, the most urgent first.
func CountStates(sources []status.Status) []StateCount {
	byState := map[status.Phase]int{}
	for _, s := range sources {
		byState[s.State]++
	}
	var counts []StateCount
	for _, state := range slices.SortedFunc(maps.Keys(byState), CompareUrgency) {
		counts = append(counts, StateCount{state, byState[state]})
	}
	return counts
}

// Span writes d in its two largest units.
func Span(d time.Duration) string {
	switch s := int64(max(d, 0).Round(time.Second).Seconds()); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s%3600/60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s%86400/3600)
	}
}

// Ago writes how long before now t was, or nothing for the zero time.
func Ago(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return Span(now.Sub(t)) + " ago"
}
