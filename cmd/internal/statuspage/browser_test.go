package statuspage

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/redact"
)

// phone shows the page in a frame as wide as a small phone, and writes down what
// it sees at first, after one refresh, and after a refresh that failed.
const phone = `<!doctype html><iframe src="/" width="360" height="700"></iframe><pre></pre><script>
function look() {
  const frame = frames[0], page = frame.document;
  document.querySelector("pre").append([
    page.querySelector("header").textContent.match(/answer \d/),
    "background " + frame.getComputedStyle(page.body).backgroundColor,
    "overflow " + (page.documentElement.scrollWidth - page.documentElement.clientWidth),
    "injected " + page.querySelectorAll("main img, main script").length,
    "as text " + page.querySelector(".note p").textContent.includes("<img src="),
    "warning " + !page.getElementById("unreachable").hidden,
  ].join(", ") + "\n");
}
onload = () => [1000, 7000, 13000].forEach(delay => setTimeout(look, delay));
</script>`

func TestInChromium(t *testing.T) {
	t.Parallel()
	var answers atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			if r.URL.Path != "/phone" && r.URL.Path != "/favicon.ico" {
				t.Errorf("the page asked for %s", r.URL)
			}
			fmt.Fprint(w, phone)
			return
		}
		answer := answers.Add(1)
		if answer > 2 {
			http.Error(w, "stopped", http.StatusBadGateway)
			return
		}
		shown := hostileReading()
		shown.version = fmt.Sprint("answer ", answer)
		page, err := render(shown, &redact.Set{})
		if err != nil {
			t.Error(err)
		}
		writePage(w, page)
	}))
	defer server.Close()

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + t.TempDir(), "--blink-settings=preferredColorScheme=0", // 0 is dark
		"--virtual-time-budget=14000", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it
	}
	dom := launch.Output(t, launch.Tool(t, "chromium", append(args, server.URL+"/phone")...))

	const layout = "background rgb(18, 22, 28), overflow 0, injected 0, as text true"
	want := strings.Join([]string{
		"answer 1, " + layout + ", warning false\n",
		"answer 2, " + layout + ", warning false\n",
		"answer 2, " + layout + ", warning true\n",
	}, "")
	if got := html.UnescapeString(regexp.MustCompile(`(?s)<pre>.*</pre>`).FindString(dom)); got != "<pre>"+want+"</pre>" {
		t.Errorf("the browser saw\n%s\nwant\n%s", got, want)
	}
}
