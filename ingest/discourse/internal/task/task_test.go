package task

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWakesDuringARunMakeOneMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := NewGroup(t.Context())
		runs := 0
		work := group.OnDemand(func(context.Context) error {
			runs++
			time.Sleep(time.Second)
			return nil
		})
		for range 3 {
			work.Wake()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		work.Wake()
		// Wait returns although the context is live, so no goroutine is left.
		if err := group.Wait(); err != nil || runs != 3 {
			t.Fatalf("%d runs and %v, want 3 and no error", runs, err)
		}
	})
}

func TestAPanicEndsTheGroup(t *testing.T) {
	group := NewGroup(t.Context())
	group.Go(func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	})
	group.OnDemand(func(context.Context) error { panic("a bug") }).Wake()
	if err := group.Wait(); err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Fatalf("Wait returned %v, want the panic", err)
	}
}
