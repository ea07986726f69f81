package schema_test

import (
	"strings"
	"testing"

	"github.com/feedgate/feedgate/schema"
)

func TestTypeIsReadBackFromEitherLayout(t *testing.T) {
	for _, c := range []struct{ typ, name, key, keyed string }{
		{"x.tweet.create", "main", "44196397", "x.main.44196397.tweet.create"},
		{"x.tweet.update.expanded", "main", "7", "x.main.7.tweet.update.expanded"},
		{"x.status", "status", "7", "x.status.7.status"},
		{"x.feedgate.gap", "main", "", "x.main._.feedgate.gap"},
		{"x.feedgate.rejected", "feedgate", "", "x.feedgate._.feedgate.rejected"},
		{"discourse.post", "meta", "7", "discourse.meta.7.post"},
		{"discourse.post.edited", "post", "7", "discourse.post.7.post.edited"},
	} {
		if got := schema.KeyedSubject(c.typ, c.name, c.key); got != c.keyed {
			t.Errorf("KeyedSubject(%q, %q, %q) = %q, want %q", c.typ, c.name, c.key, got, c.keyed)
		}
		for _, subject := range []string{c.typ, c.keyed} {
			if got := schema.TypeOfSubject(subject, c.name); got != c.typ {
				t.Errorf("TypeOfSubject(%q, %q) = %q, want %q", subject, c.name, got, c.typ)
			}
		}
	}
}

func TestUnsafeKeyIsLeftOutOfTheSubject(t *testing.T) {
	for _, key := range []string{"a.b", "*", ">", "a b", "a\r\nPUB", "a\tb", "\x00", "\xff", "\u00a0", strings.Repeat("1", 129)} {
		if got := schema.KeyedSubject("x.tweet.create", "main", key); got != "x.main._.tweet.create" {
			t.Errorf("the key %q gives %q", key, got)
		}
	}
}
