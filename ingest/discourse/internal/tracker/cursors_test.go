package tracker

import "testing"

func TestPlanBackfill(t *testing.T) {
	halfway := Cursors{Floor: 100, Backfill: Backfill{Planned: true, From: 100, Done: 300, To: 500}}
	finished := Cursors{Floor: 100, Backfill: Backfill{Planned: true, From: 100, Done: 500, To: 500}}
	for name, c := range map[string]struct {
		cursors Cursors
		after   int64
		floor   int64
		want    Backfill
	}{
		"turned on":             {Cursors{Floor: 500}, 100, 100, Backfill{true, 100, 100, 500}},
		"above all history":     {Cursors{Floor: 500}, 900, 500, Backfill{true, 900, 0, 0}},
		"unchanged":             {halfway, 100, 100, halfway.Backfill},
		"raised, but behind it": {halfway, 200, 100, halfway.Backfill},
		"raised ahead of it":    {halfway, 400, 400, Backfill{true, 400, 400, 500}},
		"raised past its end":   {halfway, 900, 500, Backfill{true, 500, 500, 500}},
		"lowered half way":      {halfway, 0, 0, Backfill{true, 0, 0, 500}},
		"lowered when finished": {finished, 0, 0, Backfill{true, 0, 0, 100}},
	} {
		c.cursors.planBackfill(c.after)
		if c.cursors.Backfill != c.want || c.cursors.Floor != c.floor {
			t.Errorf("%s: floor %d and %+v, want %d and %+v", name, c.cursors.Floor, c.cursors.Backfill, c.floor, c.want)
		}
	}
}
