package embedded

import "testing"

func TestSpace(t *testing.T) {
	for name, tc := range map[string]struct {
		space space
		limit int64
		stale bool
	}{
		"empty":                      {space{used: 0, quota: 750, free: 1000}, 750, false},
		"full of records":            {space{used: 750, quota: 750, free: 250}, 750, false},
		"other files took the disk":  {space{used: 100, quota: 750, free: 50}, 150, false},
		"more disk, and no need yet": {space{used: 100, quota: 750, free: 9000}, 750, false},
		"full, and more disk":        {space{used: 750, quota: 750, free: 1000}, 750, true},
		"full, and hardly more disk": {space{used: 750, quota: 750, free: 280}, 750, false},
	} {
		if limit, stale := tc.space.limit(), tc.space.quotaIsStale(); limit != tc.limit || stale != tc.stale {
			t.Errorf("%s: the limit is %d and stale is %t, want %d and %t", name, limit, stale, tc.limit, tc.stale)
		}
	}
}
