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
		{"url", Config{URL: "ftp://feed.test?token=" + tokenCore}},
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
		{"", Config{URL: "https://feed.test/lines", CursorParam: NoCursor, JQ: ".posts[]", MinRedial: time.Minute}},
		{"", Config{Provider: "1322", Token: token}},
		{"", Config{URL: good + "?last_id=1", CursorParam: "cursor", Heartbeat: Heartbeat{Send: "ping", Every: time.Second}}},
		{"provider", Config{Provider: "nobody", Token: token}},
		{"token", Config{Provider: "tweetstream"}},
		{"token", Config{URL: good, OnConnect: []string{"login {token}"}}},
		{"url", Config{URL: good + "?cursor=1", CursorParam: "cursor"}},
		{"url", Config{URL: "https://feed.test", OnConnect: []string{"hi"}}},
		{"cursor_param", Config{URL: good, Token: token, TokenQuery: "k", CursorParam: "k"}},
		{"on_connect", Config{URL: good, OnConnect: []string{""}}},
		{"heartbeat.every", Config{URL: good, Heartbeat: Heartbeat{Send: "ping"}}},
		{"heartbeat.send", Config{URL: good, Heartbeat: Heartbeat{Every: time.Second}}},
		{"stall_timeout", Config{URL: good, StallTimeout: 600}},
		{"min_redial", Config{URL: good, MinRedial: -time.Second}},
		{"jq", Config{URL: good, JQ: ".a |"}},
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
