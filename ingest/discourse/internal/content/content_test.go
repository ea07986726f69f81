package content

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestMedia(t *testing.T) {
	forum, err := url.Parse("https://forum.example/sub")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ cooked, want string }{
		"text": {`<p>my original uploads, and <a href="https://example.org/uploads/shop">a shop</a></p>`, "[]"},
		"a picture and a file": {
			`<img src="https://cdn.example/a.png" data-base62-sha1="abc"> <a class="attachment" href="/uploads/short-url/d.pdf">plan</a>`,
			"[{image https://cdn.example/a.png } {file https://forum.example/uploads/short-url/d.pdf }]",
		},
		"a lightbox": {
			`<a class="lightbox" href="//cdn.example/original/2X/a.png"><img src="//cdn.example/optimized/2X/a_1.png"></a><img src="https://example.org/b.png">`,
			"[{image https://cdn.example/original/2X/a.png https://cdn.example/optimized/2X/a_1.png}]",
		},
		"a video": {
			`<video><source src="/sub/uploads/v.mp4"><a href="/sub/uploads/v.mp4">v</a></video><audio><source src="/uploads/s.mp3"></audio>`,
			"[{video https://forum.example/sub/uploads/v.mp4 } {audio https://forum.example/uploads/s.mp3 }]",
		},
		"a video's placeholder": {
			`<div data-video-src="/uploads/v.mp4?a=1&amp;b=2" data-thumbnail-src="/uploads/v.png"></div>`,
			"[{video https://forum.example/uploads/v.mp4?a=1&b=2 https://forum.example/uploads/v.png}]",
		},
		"emoji, quotes and previews": {
			`<img class="emoji only-emoji" src="/uploads/e.png"><aside class="quote"><aside></aside><img src="/uploads/q.png"></aside><img src="/uploads/a.png">`,
			"[{image https://forum.example/uploads/a.png }]",
		},
		"no web address": {`<a class="attachment" href="javascript:alert(1)">x</a><a class="attachment">x</a><img data-base62-sha1="a" src="data:,x">`, "[]"},
		"code":           {`<code>&lt;img src="/uploads/a.png"&gt;</code><img src="/uploads/`, "[]"},
	} {
		if got := fmt.Sprint(Media([]byte(c.cooked), forum)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
	var many strings.Builder
	for i := range 2 * maxMedia {
		fmt.Fprintf(&many, `<img src="/uploads/%d.png">`, i)
	}
	if n := len(Media([]byte(many.String()), forum)); n != maxMedia {
		t.Errorf("%d uploads are listed", n)
	}
}

func TestWithoutReaderFields(t *testing.T) {
	for post, want := range map[string]string{
		`{"id":1,"polls":[{"voters":3}],"polls_votes":{},"current_user_reaction":null}`:        `{"id":1}`,
		`{"yours":true,"id":1.0,"can_edit":true,"raw":"can_\u00e9","bookmark_name":"x"}`:       `{"id":1.0,"raw":"can_\u00e9"}`,
		`{"reviewable_id":1,"locked":true,"notice":{},"deleted_by":{},"bookmarked":true}`:      `{}`,
		`{"actions_summary":[{"id":8,"count":3},{"id":2,"count":4,"acted":true}],"a":[1, 2]}`:  `{"actions_summary":[{"id":2,"count":4}],"a":[1, 2]}`,
		`{"actions_summary":[{"id":2,"can_act":true}],"actions_summary":7}`:                    `{"actions_summary":[],"actions_summary":[]}`,
		`{"bookmark\u005fname":"x","reads":1,"canonical":2,"s":"\ud83d","bookmark_name":"y" }`: `{"reads":1,"canonical":2,"s":"\ud83d"}`,
		`{"id":1,"rating":NaN,"bookmark_name":"x"}`:                                            `{"id":1}`,
		`[1]`: `{}`,
	} {
		if got := string(WithoutReaderFields([]byte(post))); got != want {
			t.Errorf("%s:\n got %s\nwant %s", post, got, want)
		}
	}
}
