package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/ingest"
	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
)

const secret = "hook-secret"

func TestEventsBecomeCommands(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*sim.Forum)
		want   *ingest.Refetch
	}{
		"ping":     {(*sim.Forum).Ping, nil},
		"new post": {func(f *sim.Forum) { f.Post() }, &ingest.Refetch{PostIDs: []int64{9}, Background: true}},
		"edit":     {func(f *sim.Forum) { f.Edit(5) }, &ingest.Refetch{PostIDs: []int64{5}, Background: true}},
		"topic":    {func(f *sim.Forum) { f.SetTopic(2, sim.Deleted) }, &ingest.Refetch{TopicIDs: []int64{2}, Background: true}},
		"user":     {func(f *sim.Forum) { f.Anonymise(3) }, nil},
		"category": {func(f *sim.Forum) { f.SetCategory(sim.Category{ID: 1}) }, &ingest.Refetch{Categories: true, Background: true}},
	} {
		f := sim.New(sim.Options{History: 8, WebhookSecret: secret})
		c.change(f)
		call := f.Webhooks()[0]
		got, err := Parse(secret, call.Header, call.Body)
		if err != nil || !reflect.DeepEqual(got.Refetch, c.want) {
			t.Errorf("%s: %+v, %v", name, got.Refetch, err)
		}
	}
}

func sign(secret, body string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return fmt.Sprintf("sha256=%x", mac.Sum(nil))
}

func TestOnlyTheRightSignaturePasses(t *testing.T) {
	const body = `{"post":{"id":1}}`
	right := sign(secret, body)
	for name, c := range map[string]struct{ secret, signature string }{
		"none":           {secret, ""},
		"empty":          {secret, "sha256="},
		"cut short":      {secret, right[:len(right)-2]},
		"no prefix":      {secret, strings.TrimPrefix(right, "sha256=")},
		"another secret": {secret, sign("other", body)},
		"another body":   {secret, sign(secret, body+" ")},
		"no secret set":  {"", sign("", body)},
	} {
		_, err := Parse(c.secret, http.Header{"X-Discourse-Event-Signature": {c.signature}}, []byte(body))
		if !errors.Is(err, ingest.ErrBadSignature) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSignedCallsThatAskForNothing(t *testing.T) {
	for body, refused := range map[string]bool{
		`{"user":{"id":3}}`: false, `{"tag":{"id":3}}`: false, `{"post":{"id":-1}}`: false,
		`post%5Bid%5D=1`: true, `{"post":{"id":"private"}}`: true, strings.Repeat("[", 100_000): true,
	} {
		header := http.Header{"X-Discourse-Event-Signature": {sign(secret, body)}}
		got, err := Parse(secret, header, []byte(body))
		if got.Refetch != nil || (err != nil) != refused || strings.Contains(fmt.Sprint(err), "private") {
			t.Errorf("%.30s: %+v, %v", body, got.Refetch, err)
		}
	}
}
