package x

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
)

func TestValidate(t *testing.T) {
	const good = "wss://feed.test/v1/stream"
	for _, c := range []struct {
		key    string
		config Config
	}{
		{"", Config{URL: good, Token: token, TokenQuery: "k", IdleTimeout: time.Second, Retention: time.Second, ReplayLimit: 1}},
		{"url", Config{}},
		{"url", Config{URL: "https://feed.test?token=" + tokenCore}},
		{"url", Config{URL: "wss://" + tokenCore + ":%@feed.test"}},
		{"url", Config{URL: good + "?last_id=1"}},
		{"token", Config{URL: good, Token: token + "\n"}},
		{"token", Config{URL: good, TokenHeader: "X-Key"}},
		{"token_header", Config{URL: good, Token: token, TokenHeader: "X-Key: " + token}},
		{"token_query", Config{URL: good, Token: token, TokenHeader: "X-Key", TokenQuery: "k"}},
		{"idle_timeout", Config{URL: good, IdleTimeout: 60}},
		{"retention", Config{URL: good, Retention: -time.Hour}},
		{"replay_limit", Config{URL: good, ReplayLimit: -1}},
		{"fields.post_id", Config{URL: good, Fields: Fields{PostID: "data..id"}}},
		{"ca", Config{URL: good, CA: t.TempDir()}},
	} {
		err, key := c.config.Validate(), ""
		if bad, ok := errors.AsType[*ingest.KeyError](err); ok {
			key = bad.Key
		}
		if key != c.key || err != nil && strings.Contains(err.Error(), tokenCore) {
			t.Errorf("%+v: got %v, want an error in %q that shows no secret", c.config, err, c.key)
		}
	}
}

func TestSecrets(t *testing.T) {
	got := Config{URL: "wss://me:pw@feed.test/?v=1&api_key=abc&t=long%20enough", Token: "tok"}.Secrets()
	slices.Sort(got)
	if want := []string{"abc", "bWU6cHc=", "long enough", "pw", "tok"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
