package inspect

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestAccountStorage(t *testing.T) {
	tier := func(used uint64, limit int64) jetstream.Tier {
		return jetstream.Tier{Store: used, Limits: jetstream.AccountLimits{MaxStore: limit}}
	}
	tiered := jetstream.AccountInfo{Tier: tier(40, 0), Tiers: map[string]jetstream.Tier{"R1": tier(10, 500), "R3": tier(30, 100)}}
	for name, tc := range map[string]struct {
		account  jetstream.AccountInfo
		replicas int
		want     Storage
	}{
		"no limit":       {jetstream.AccountInfo{Tier: tier(10, -1)}, 1, Storage{Used: 10}},
		"one limit":      {jetstream.AccountInfo{Tier: tier(30, 100)}, 3, Storage{Used: 30, Limit: 100}},
		"a tier for one": {tiered, 1, Storage{Used: 10, Limit: 500}},
		"a tier for 3":   {tiered, 3, Storage{Used: 30, Limit: 300}},
	} {
		if got := accountStorage(&tc.account, tc.replicas); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
