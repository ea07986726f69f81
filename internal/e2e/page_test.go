//go:build unix

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/ingest/x/xtest"
)

var markup = regexp.MustCompile(`(?s)<style>.*?</style>|<[^>]*>`)

func TestThePageShowsEveryReplica(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	here := newFeed(t, "here", xtest.Options{})
	there := newFeed(t, "there", xtest.Options{CreatesOnly: true})
	g := startGateway(t, b.config(here))
	other := startGateway(t, b.config(there))
	begin(b, here, there)
	for range 3 {
		there.PublishRaw(func(sid string) xtest.Raw {
			return xtest.Raw{Head: fmt.Appendf(nil, `{"sid": %q, "text": "words of a post`, sid)}
		})
	}

	wanted := regexp.MustCompile(fmt.Sprintf(`2 running .* there x running 8 .*/%d .* X 13 .* there rejected invalid_json 3 `, other.process().PID()))
	var page string
	eventually(t, "the page shows "+wanted.String(), func() bool {
		_, page = g.get("/")
		return wanted.MatchString(strings.Join(strings.Fields(markup.ReplaceAllString(page, " ")), " "))
	})
	if strings.Contains(page, "words of a post") || strings.Contains(page, "There may be more") {
		t.Errorf("the page is %s", page)
	}
}

func TestStatusAndThePageSayHeldBackWithNoRoomForALease(t *testing.T) {
	t.Parallel()
	b := newBrokerWith(t, "jetstream {max_file_store: 2M}")
	f := newFeed(t, "main", xtest.Options{FrameSize: 1000})
	g := startGateway(t, b.config(f))
	f.begin(b)
	f.produce(3000)
	eventually(t, "the lease expires, since its renewal is refused", func() bool {
		return b.stream("KV_feedgate_leases").CachedInfo().State.Msgs == 0
	})

	_, page := g.get("/")
	for where, shown := range map[string]string{"status": string(g.mustTool("status")), "the page": page} {
		for _, want := range []string{"held back", "storage is full", "resumes by itself", fmt.Sprint("/", g.process().PID())} {
			if !strings.Contains(shown, want) {
				t.Errorf("%s lacks %q:\n%s", where, want, markup.ReplaceAllString(shown, " "))
			}
		}
	}
}
