package gateway

import (
	"runtime/debug"
	"testing"
)

func TestOnlyManySourcesChangeTheGCAndGOGCWins(t *testing.T) {
	const fromVariable = 300
	defer debug.SetGCPercent(debug.SetGCPercent(fromVariable))
	for _, c := range []struct {
		variable      string
		sources, want int
	}{{"", 3, 100}, {"", 1100, 40}, {"300", 1100, fromVariable}, {"300", 3, fromVariable}} {
		t.Setenv("GOGC", c.variable)
		tuneGC(c.sources)
		if got := debug.SetGCPercent(fromVariable); got != c.want {
			t.Errorf("GOGC=%q and %d sources: the percentage is %d, want %d", c.variable, c.sources, got, c.want)
		}
	}
}
