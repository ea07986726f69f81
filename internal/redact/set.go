package redact

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// A Set hides secrets that become known over time, as when a key is rotated. It
// never forgets one, since an old key may still be valid. The zero Set is empty,
// and a Set is safe for concurrent use.
type Set struct {
	mu       sync.Mutex
	secrets  map[string]bool
	replacer *strings.Replacer // nil until it is needed
}

// Add hides these secrets from now on.
func (s *Set) Add(secrets ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.secrets == nil {
		s.secrets = map[string]bool{}
	}
	for _, secret := range secrets {
		s.secrets[secret] = true
	}
	s.replacer = nil
}

// Replace returns text with the secrets hidden, as [New] does.
func (s *Set) Replace(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replacer == nil {
		s.replacer = New(slices.Collect(maps.Keys(s.secrets))...)
	}
	return s.replacer.Replace(text)
}
