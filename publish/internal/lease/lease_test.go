package lease

import (
	"errors"
	"testing"
	"time"
)

func TestCheckGoesByTheClock(t *testing.T) {
	t.Parallel()
	frozen := &Lease{ctx: t.Context()} // it has heard nothing, and only the clock has moved
	frozen.state.Store(&state{validUntil: time.Now().Add(time.Hour)})
	if _, err := frozen.Check(); err != nil {
		t.Errorf("within the lease: %v", err)
	}
	frozen.state.Store(&state{validUntil: time.Now()})
	if _, err := frozen.Check(); !errors.Is(err, ErrLost) {
		t.Errorf("past the lease: %v", err)
	}
}
