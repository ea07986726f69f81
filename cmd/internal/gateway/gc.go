package gateway

import (
	"os"
	"runtime/debug"
)

// manySources is where the sources' own memory, about 100 kB each, begins to
// outweigh the rest of the process.
const manySources = 250

// tuneGC makes a gateway with many sources collect garbage sooner. Go lets garbage
// grow as large as the live heap and the stacks together, and idle sources have
// much of both. With few sources, collecting sooner would save little and cost
// throughput. The GOGC variable has the last word.
func tuneGC(sources int) {
	switch {
	case os.Getenv("GOGC") != "":
	case sources >= manySources:
		debug.SetGCPercent(40)
	default:
		debug.SetGCPercent(100)
	}
}
