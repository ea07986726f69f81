package inspect

import (
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/feedgate/feedgate/schema"
)

// A filter selects records from one stream, which may hold both layouts of
// subjects. A record matches by its subject or by its type. So discourse.post
// finds new posts in either layout, and discourse.meta.7.> finds one category.
//
// Its subjects have no deployment prefix.
type filter struct {
	kind    schema.Kind
	pattern string
}

// newFilter narrows a pattern, whose first token may be a wildcard, to one kind.
func newFilter(kind schema.Kind, pattern string) filter {
	_, rest, found := strings.Cut(pattern, ".")
	if !found {
		rest = ">"
	}
	return filter{kind: kind, pattern: string(kind) + "." + rest}
}

// serverSubjects returns the filters for a consumer. They may let through more than matches.
func (f filter) serverSubjects() []string {
	tokens := strings.Split(f.pattern, ".")
	// A pattern with a key in it stands alone, so that a user who may read only that key can use it.
	if len(tokens) > 3 && (tokens[2] == schema.NoKey || strings.Trim(tokens[2], "0123456789") == "") {
		return []string{f.pattern}
	}
	keyed := string(f.kind) + ".*.*." + strings.Join(tokens[1:], ".")
	if server.SubjectsCollide(f.pattern, keyed) { // the server refuses filters that overlap
		return []string{f.kind.Subjects()}
	}
	return []string{f.pattern, keyed}
}

// matches takes a record's subject and its source attribute.
func (f filter) matches(subject, source string) bool {
	if f.pattern == f.kind.Subjects() || server.SubjectsCollide(f.pattern, subject) {
		return true
	}
	name := strings.TrimPrefix(source, f.kind.Source(""))
	return server.SubjectsCollide(f.pattern, schema.TypeOfSubject(subject, name))
}
