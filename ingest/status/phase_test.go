package status

import "testing"

func TestPhaseAfterEvents(t *testing.T) {
	type step struct {
		event   Event
		problem string
	}
	taken, lost, answered := step{event: LeaseTaken}, step{event: LeaseLost}, step{event: UpstreamAnswered}
	failed, stop := step{AttemptFailed, "timeout"}, step{StopRequired, "corrupt"}

	for name, test := range map[string]struct {
		steps []step
		want  Condition
	}{
		"takes the lease":             {[]step{taken}, Condition{Phase: Starting, Owner: true}},
		"reaches the upstream":        {[]step{taken, answered}, Condition{Phase: Running, Owner: true}},
		"fails":                       {[]step{taken, answered, failed}, Condition{Phase: Failing, Problem: "timeout", Owner: true}},
		"fails for another reason":    {[]step{taken, failed, {AttemptFailed, "403"}}, Condition{Phase: Failing, Problem: "403", Owner: true}},
		"mends":                       {[]step{taken, failed, answered}, Condition{Phase: Running, Owner: true}},
		"loses the lease":             {[]step{taken, failed, lost}, Condition{Phase: Standby}},
		"cannot reach the broker":     {[]step{failed}, Condition{Phase: Failing, Problem: "timeout"}},
		"stays stopped with no lease": {[]step{taken, stop, lost, failed}, Condition{Phase: Stopped, Problem: "corrupt"}},
		"stays stopped with a new one": {
			[]step{taken, stop, lost, taken, answered}, Condition{Phase: Stopped, Problem: "corrupt", Owner: true},
		},
	} {
		got := Condition{Phase: Standby}
		for _, s := range test.steps {
			got = got.After(s.event, s.problem)
		}
		if got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestAFullBrokerIsShownBeforeAllButAStop(t *testing.T) {
	for _, phase := range []Phase{Standby, Starting, Running, Failing} {
		if got, problem := (Condition{Phase: phase, Problem: "timeout", HeldBy: "full"}).Shown(); got != HeldBack || problem != "full" {
			t.Errorf("%s shows %s: %s", phase, got, problem)
		}
	}
	if got, problem := (Condition{Phase: Stopped, Problem: "corrupt", HeldBy: "full"}).Shown(); got != Stopped || problem != "corrupt" {
		t.Errorf("a stopped source shows %s: %s", got, problem)
	}
}
