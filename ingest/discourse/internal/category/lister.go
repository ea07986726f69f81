package category

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// skipFor is how long an endpoint that is of no use is left alone.
const skipFor = 15 * time.Minute

// An endpoint is one way to learn of categories. Which ones work depends on the
// key's scope, on the release, and on whether the forum loads categories lazily.
type endpoint struct {
	path string
	read func(*query, context.Context) error
}

var endpoints = []endpoint{
	{"/site.json", (*query).site},
	{"/categories/find.json", (*query).find},
	{"/categories.json", (*query).list},
}

type attempt struct {
	path    string
	keyless bool
}

func (a attempt) String() string {
	if a.keyless {
		return a.path + " without a key"
	}
	return a.path
}

// A Listing is what one endpoint said.
type Listing struct {
	Categories map[int64]Category
	// Missing are the wanted categories, or ancestors of them, that the forum did not show.
	Missing []int64
	// Keyless is set if the forum was asked without a key, so that it listed only public categories.
	Keyless bool
}

// A Lister asks a forum for its categories. Use it from one goroutine at a time.
type Lister struct {
	getter Getter
	keyed  bool
	// keylessFirst tries without the key before it tries with it.
	keylessFirst bool
	skipped      map[attempt]skip
}

type skip struct {
	until  time.Time
	reason string
}

// NewLister returns a lister for a source that has a key, or has none.
func NewLister(getter Getter, keyed bool) *Lister {
	return &Lister{getter: getter, keyed: keyed, skipped: map[attempt]skip{}}
}

// List learns of the wanted categories and their ancestors, or of all if none is
// wanted. It tries each endpoint with the key, and then without it. Once it
// knows which one works, it usually needs one request.
func (l *Lister) List(ctx context.Context, wanted []int64) (Listing, error) {
	var reasons []string
	lasting := true
	for _, keyless := range []bool{l.keylessFirst, !l.keylessFirst} {
		if !keyless && !l.keyed {
			continue
		}
		for _, e := range endpoints {
			listing, err := l.try(ctx, e, keyless, wanted)
			unusable, ok := errors.AsType[unusableError](err)
			if !ok {
				return listing, err
			}
			lasting = lasting && (unusable.lasting || unusable.notFound)
			reasons = append(reasons, fmt.Sprintf("%s (%s)", attempt{e.path, keyless}, unusable))
		}
	}
	return Listing{}, unusableError{reason: "no categories from " + strings.Join(reasons, ", "), lasting: lasting}
}

func (l *Lister) try(ctx context.Context, e endpoint, keyless bool, wanted []int64) (Listing, error) {
	a := attempt{e.path, keyless}
	if s := l.skipped[a]; time.Now().Before(s.until) {
		return Listing{}, unusableError{reason: s.reason, lasting: true}
	}
	q := &query{getter: l.getter, keyless: keyless, wanted: wanted, found: map[int64]Category{}, parents: map[int64]int64{}}
	err := e.read(q, ctx)
	if err == nil && len(q.found) == 0 {
		err = unusableError{reason: "the list is empty"}
	}
	if unusable, ok := errors.AsType[unusableError](err); ok && unusable.lasting {
		l.skipped[a] = skip{until: time.Now().Add(skipFor), reason: unusable.reason}
	}
	if err != nil {
		return Listing{}, err
	}
	missing := q.missing()
	if keyless && l.keyed {
		for _, id := range missing {
			q.found[id] = Category{ID: id, Restricted: true, Unlisted: true}
		}
	}
	return Listing{Categories: q.found, Missing: missing, Keyless: keyless}, nil
}

// Forget makes the next listing try every endpoint again.
func (l *Lister) Forget() { clear(l.skipped) }
