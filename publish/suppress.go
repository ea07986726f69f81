package publish

import (
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/erasure"
)

// This file is the owner's part of an erasure. The tool's part is in erase.go.

// appendUnlessErased stores the records that no erasure covers. The order makes a crash safe.
// A dropped post is listed before a later record can move the source past it. A post that is
// due a notice is listed after that notice, from which a recovery would list it too.
func (l *sourceLog) appendUnlessErased(records []ingest.Record, sent func()) error {
	kept, newPosts, noticed := l.erasures.Erased.Filter(l.monitor.Origin, records)
	if err := l.addErasures(newPosts); err != nil {
		return err
	}
	if err := l.append(kept, sent); err != nil {
		return err
	}
	return l.addErasures(noticed)
}

func (l *sourceLog) hasDropped(r ingest.Record) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.erasures.Erased.HasDropped(l.monitor.Origin, r)
}

// erase carries out a step of an erasure, between two of the source's calls. The
// source need not learn of it: a notice has no position, and changes no state.
func (l *sourceLog) erase(step erasure.Step) error {
	return l.guard(func() error {
		if err := l.addErasures(step.List); err != nil {
			return err
		}
		notices, err := step.Due(l.ctx, l.stream, l.monitor.Origin)
		if err != nil {
			return err
		}
		return l.append(notices, nil)
	})
}

func (l *sourceLog) addErasures(digests []erasure.Digest) error {
	l.erasures.Add(digests)
	return l.saveErasures()
}

func (l *sourceLog) saveErasures() error {
	if !l.erasures.Unsaved() {
		return nil
	}
	return l.write(targetCheckpoint, func() error { return l.erasures.Save(l.ctx, l.checkLease) })
}
