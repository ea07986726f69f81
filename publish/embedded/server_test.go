package embedded

import (
	"log/slog"
	"testing"
	"time"
)

func TestSyncReachesTheServer(t *testing.T) {
	for sync, want := range map[string]time.Duration{"": time.Second, "250ms": 250 * time.Millisecond, "always": 0} {
		s, err := Start(t.Context(), Options{Config: Config{DataDir: t.TempDir(), Sync: sync}, Offline: true, Log: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		got := s.current.Load().nats.JetStreamConfig()
		s.Stop()
		if got.SyncAlways != (want == 0) || want != 0 && got.SyncInterval != want {
			t.Errorf("with sync %q the server syncs every %s, and always is %t", sync, got.SyncInterval, got.SyncAlways)
		}
	}
	for _, sync := range []string{"never", "1", "0s", "-1s"} {
		if (Config{Sync: sync}).Validate() == nil {
			t.Errorf("sync %q was accepted", sync)
		}
	}
}
