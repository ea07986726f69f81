// Package category decides which of a forum's categories may be published.
//
// A [Rule] is the config. A [Lister] asks the forum for its categories, a
// [Directory] keeps that knowledge fresh, and [Flags] joins it with the rule.
package category

import (
	"maps"
	"slices"
)

// A Rule says which categories to publish.
type Rule struct {
	// Include and Exclude also cover the subcategories of their ids. Exclude wins.
	Include, Exclude []int64
	// Restricted names the restricted categories that may be published. So does Include.
	Restricted Restricted
	// HasKey is set if the source has a key. Without one it is served nothing restricted.
	HasKey bool
	// SpareKey is set if the key has a small quota, so that it is better to ask without it.
	SpareKey bool
}

// Restricted is all restricted categories, or some of them.
type Restricted struct {
	All bool
	IDs []int64
}

// filters reports whether a category's parents matter.
func (r Rule) filters() bool { return len(r.Include)+len(r.Exclude) > 0 }

// strict reports whether a post must wait for fresh knowledge of its category.
func (r Rule) strict() bool { return r.HasKey && (!r.Restricted.All || r.filters()) }

// publicOnly reports whether no restricted category can be allowed. The public
// list of categories then says all that matters.
func (r Rule) publicOnly() bool {
	return !r.Restricted.All && len(r.Restricted.IDs)+len(r.Include) == 0
}

func (r Rule) names(id int64) bool {
	return slices.Contains(r.Include, id) || slices.Contains(r.Restricted.IDs, id)
}

// A Category is what the forum says of one category.
type Category struct {
	ID, Parent int64
	Name       string
	Restricted bool
	// Unlisted is set if only a list without the key could be had, and that list
	// lacks the category. So it is restricted, and its name and parent are unknown.
	Unlisted bool
}

// A Verdict says what to do with a category's posts.
type Verdict int

// The verdicts.
const (
	// Unknown posts are held back: neither published nor removed.
	Unknown Verdict = iota
	Allowed
	Denied
)

func (v Verdict) String() string { return [...]string{"unknown", "allowed", "denied"}[v] }

// Flags is a rule together with what was known at one time. It never changes.
type Flags struct {
	rule  Rule
	known map[int64]Category
	// listingDue is set if the forum has not listed its categories, but may yet. Even a
	// source without a key must then wait for a parent that its filter depends on.
	listingDue bool
}

// NewFlags keeps known, which the caller must not change afterwards.
func NewFlags(rule Rule, known map[int64]Category) Flags { return Flags{rule: rule, known: known} }

// Name returns a category's name, or nothing if that is unknown.
func (f Flags) Name(id int64) string { return f.known[id].Name }

// Lists reports whether the forum showed a category when it was last asked for it.
func (f Flags) Lists(id int64) bool {
	_, known := f.known[id]
	return known
}

// Verdict applies the rule to a category.
func (f Flags) Verdict(id int64) Verdict {
	r := f.rule
	c, known := f.known[id]
	line, whole := lineage(f.known, id)
	needsFlag := r.HasKey && !r.Restricted.All && !r.names(id)
	included := len(r.Include) == 0 || overlap(line, r.Include)
	// An unknown parent could be excluded, or be the one that is included. Where
	// it can never be learned, the config's own word for this very id stands.
	needsParent := !included || len(r.Exclude) > 0 && (!c.Unlisted || !r.names(id))
	switch {
	case overlap(line, r.Exclude), needsFlag && c.Restricted:
		return Denied
	case (r.HasKey || f.listingDue) && needsParent && !whole:
		return Unknown
	case !included:
		return Denied
	case needsFlag && !known:
		return Unknown
	}
	return Allowed
}

// Denied returns the known categories that are denied, ascending.
func (f Flags) Denied() []int64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.known)), func(id int64) bool { return f.Verdict(id) != Denied })
}

// Allowed returns the known categories that are allowed, ascending. A forum that
// loads its categories lazily lists only those that were asked for.
func (f Flags) Allowed() []int64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.known)), func(id int64) bool { return f.Verdict(id) != Allowed })
}

// Empty reports whether the forum has listed no category yet.
func (f Flags) Empty() bool { return len(f.known) == 0 }

// lineage returns id and its ancestors, and whether it reaches a top category.
// If it does not, its last id is the one that is unknown.
func lineage(known map[int64]Category, id int64) (line []int64, whole bool) {
	for !slices.Contains(line, id) {
		line = append(line, id)
		c, ok := known[id]
		if !ok || c.Unlisted {
			return line, false
		}
		if c.Parent == 0 {
			break
		}
		id = c.Parent
	}
	return line, true
}

func overlap(a, b []int64) bool {
	return slices.ContainsFunc(a, func(id int64) bool { return slices.Contains(b, id) })
}
