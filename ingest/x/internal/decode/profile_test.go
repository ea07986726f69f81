package decode

import (
	"strings"
	"testing"

	"github.com/feedgate/feedgate/ingest/x/internal/profile"
	"github.com/feedgate/feedgate/ingest/x/xtest/vendors"
)

func profileDecoder(t testing.TB, provider string) func(string) []Item {
	p, err := profile.Load(provider)
	if err != nil {
		t.Fatal(err)
	}
	return programDecoder(t, p.JQ, Fields{})
}

// The mocks cover posts and deletions. These are the providers' other frames.
func TestProfilesOnOtherFrames(t *testing.T) {
	for _, c := range []struct{ provider, input, outcome, has string }{
		{"x-filtered-stream", `{"data":{"id":"5","text":"Fog"},"errors":[{"title":"a"}],"matching_rules":[{"tag":"a"},{"id":"2"},{"tag":"b"}]}`,
			"event", `"post_id":"5","text":"Fog","keyword":"a,b"`},
		{"x-filtered-stream", `{"errors":[{"title":"operational-disconnect"}]}`, "error", ""},
		{"x-filtered-stream", `{"title":"ConnectionException","detail":"too many","type":"https://example.com/problem"}`, "error", ""},
		{"x-activity", `{"data":{"event_uuid":"-8","filter":{"user_id":"31"},"event_type":"profile.update.handle","payload":{"after":"b"}}}`,
			"event", `"id":"-8:create","type":"x.profile.screen_name"`},
		{"x-activity", `{"data":{"event_uuid":"8","filter":{"user_id":"31"},"event_type":"like.create","payload":{"id":"l1"}}}`,
			"event", `Z","target":{"id":"31"},"original"`},
		{"x-activity", `{"data":{"event_uuid":"8","filter":{"user_id":"31"},"event_type":"post.reply.create","payload":{"id":"5","author_id":"33"}}}`,
			"event", `"post_id":"5","author":{"id":"33"},"target":{"id":"31"}`},
		{"twitterapi.io", `{"event_type":"fast_tweet","tweet":{"id":"5","user_id":"31","screen_name":"ann","media":["https://example.com/a.mp4?t=1"]}}`,
			"event", `"author":{"id":"31","handle":"ann"},"url":"https://x.com/ann/status/5","media":[{"type":"video"`},
		{"twitterapi.io", `{"event_type":"tweet","tweets":[{"id":"5","quoted_tweet":true}]}`, "event", `"type":"x.tweet.create"`},
		{"twitterapi.io", `{"event_type":"tweet","tweets":[]}`, "control", ""},
		{"tweetstream", `{"t":"account","op":"follow","ts":1798884000000,"d":{"eventId":"f1","actor":{"id":"31","handle":"@ann"}}}`,
			"event", `"id":"f1:create","type":"x.account.follow"`},
		{"tweetstream", `{"t":"control","op":"twitter_handles_result","d":{"results":[]}}`, "control", ""},
		{"1322", `{"id":"e1","type":"following.update","user":{"id":"31","handle":"ann"},"following":{"id":"33"}}`,
			"event", `Z","target":{"id":"31","handle":"ann"},"original"`},
	} {
		items := profileDecoder(t, c.provider)(c.input)
		body := string(items[0].Event.AppendJSON(nil))
		if len(items) != 1 || outcome(&items[0]) != c.outcome || !strings.Contains(body, c.has) {
			t.Errorf("%s: %s gives %s\n%s", c.provider, c.input, describe(items), body)
		}
	}
}

func TestProfilesRejectFramesThatTheyDoNotKnow(t *testing.T) {
	for _, provider := range profile.Names() {
		items := profileDecoder(t, provider)(`{"posts":[{"id":"5","text":"Fog"}]}`)
		if len(items) != 1 || items[0].Class != Rejected {
			t.Errorf("%s gives %s", provider, describe(items))
		}
	}
}

// BenchmarkProfile times a frame's way through jq to encoded records.
func BenchmarkProfile(b *testing.B) {
	for _, provider := range profile.Names() {
		b.Run(provider, func(b *testing.B) {
			mock, err := vendors.New(vendors.Options{Provider: provider})
			if err != nil {
				b.Fatal(err)
			}
			for _, post := range vendors.SamplePosts(1, 64) {
				mock.Publish(post)
			}
			var frames []string
			for _, frame := range mock.Frames() {
				if strings.Contains(frame, "text") { // no keep-alives
					frames = append(frames, frame)
				}
			}
			decode := profileDecoder(b, provider)
			var body []byte
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				for _, item := range decode(frames[i%len(frames)]) {
					body = item.Event.AppendJSON(body[:0])
				}
			}
		})
	}
}
