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
		synctest.Wait()
		if err := group.Run(func(context.Context) error { return nil }); err != nil || runs != 3 {
			t.Fatalf("%d runs and %v, want 3 and no error", runs, err)
		}
	})
}

func TestDelayedWorkStartsOnlyWhileTheGroupLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := NewGroup(t.Context())
		started := make(chan time.Duration, 2)
		for _, delay := range []time.Duration{time.Second, time.Hour} {
			group.After(delay, func(context.Context) error {
				started <- delay
				return nil
			})
		}
		err := group.Run(func(context.Context) error {
			time.Sleep(time.Minute)
			return nil
		})
		time.Sleep(2 * time.Hour)
		if err != nil || len(started) != 1 || <-started != time.Second {
			t.Fatalf("want only the first to start, and no error; got %v", err)
		}
	})
}

func TestAPanicEndsTheGroup(t *testing.T) {
	group := NewGroup(t.Context())
	group.OnDemand(func(context.Context) error { panic("a bug") }).Wake()
	err := group.Run(func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	})
	if err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Fatalf("Run returned %v, want the panic", err)
	}
}
