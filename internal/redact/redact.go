// Package redact keeps secrets out of text that people will see.
package redact

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// New returns a replacer that hides each secret, also where it is
// quoted or URL-encoded. Upstreams echo credentials in their error messages.
func New(secrets ...string) *strings.Replacer {
	var forms []string
	for _, s := range secrets {
		if s != "" {
			quoted := strconv.Quote(s)
			forms = append(forms, s, url.QueryEscape(s), url.PathEscape(s), quoted[1:len(quoted)-1])
		}
	}
	// Longest first, or a secret that starts with another would show its end.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, "[redacted]")
	}
	return strings.NewReplacer(pairs...)
}

// WithoutURL drops the URL that net/http and net/url put in their errors,
// since it may carry a credential.
func WithoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}
