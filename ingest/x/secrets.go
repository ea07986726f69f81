package x

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
)

// Secrets lists the values that must never be shown. Any long value in the
// URL's query might be one.
func (c Config) Secrets() []string {
	return c.secrets(func(name, value string) bool {
		return len(value) >= decode.MinSecret || credentialName.MatchString(name)
	})
}

// credentials lists the secrets to remove from frames. The rest of the query
// may be filters, whose values events are bound to contain.
func (c Config) credentials() []string {
	return c.secrets(func(name, _ string) bool { return credentialName.MatchString(name) })
}

var credentialName = regexp.MustCompile(`(?i)token|secret|passw|credential|(key|auth|authorization|jwt|sig|signature)$`)

func (c Config) secrets(inQuery func(name, value string) bool) []string {
	secrets := []string{c.Token}
	if u, err := url.Parse(c.URL); err == nil { // Validate reports a bad URL
		if u.User != nil {
			password, _ := u.User.Password()
			secrets = append(secrets, cmp.Or(password, u.User.Username()), transport.BasicAuth(u.User)) // a lone name is a token
		}
		for name, values := range u.Query() {
			secrets = append(secrets, slices.DeleteFunc(values, func(v string) bool { return !inQuery(name, v) })...)
		}
	}
	return slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
}
