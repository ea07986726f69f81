package decode

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/feedgate/feedgate/internal/redact"
)

// MinSecret is the length from which a value is unlikely to occur by chance.
const MinSecret = 8

// A Scrubber hides the credentials that a provider echoes in its frames. It is
// safe for concurrent use.
type Scrubber struct {
	long, short filter
}

// NewScrubber returns a scrubber that hides these credentials.
func NewScrubber(credentials ...string) *Scrubber {
	var long, short []string
	for _, secret := range credentials {
		if len(secret) < MinSecret {
			short = append(short, secret)
		} else {
			long = append(long, secret)
		}
	}
	return &Scrubber{long: newFilter(long), short: newFilter(short)}
}

// All hides every credential.
func (s *Scrubber) All(frame []byte) []byte { return s.nonEvent(s.event(frame)) }

// event hides only the long credentials: in an event, a short one is most likely a word.
func (s *Scrubber) event(frame []byte) []byte { return s.long.apply(frame) }

// nonEvent hides the short credentials, once a frame has proved to be no event.
func (s *Scrubber) nonEvent(frame []byte) []byte { return s.short.apply(frame) }

// A filter is a redactor that costs one search per secret when none is there.
type filter struct {
	// cores has each secret's longest part that no encoding changes.
	cores    [][]byte
	replacer *strings.Replacer
}

var encodable = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// jsonEscapes are the needless escapes that common JSON encoders write.
var jsonEscapes = []*strings.Replacer{
	strings.NewReplacer("/", `\/`),
	strings.NewReplacer("&", `\u0026`, "<", `\u003c`, ">", `\u003e`),
	strings.NewReplacer("&", `\u0026`, "<", `\u003c`, ">", `\u003e`, "'", `\u0027`, "=", `\u003d`),
	strings.NewReplacer("&", `\u0026`, "<", `\u003C`, ">", `\u003E`, "'", `\u0027`, "+", `\u002B`),
}

func newFilter(secrets []string) filter {
	var f filter
	var forms []string
	for _, secret := range secrets {
		core := slices.MaxFunc(encodable.Split(secret, -1), func(a, b string) int { return cmp.Compare(len(a), len(b)) })
		f.cores = append(f.cores, []byte(core))
		forms = append(forms, secret)
		for _, escapes := range jsonEscapes {
			forms = append(forms, escapes.Replace(secret))
		}
	}
	f.replacer = redact.New(forms...)
	return f
}

func (f *filter) apply(frame []byte) []byte {
	for _, core := range f.cores {
		if bytes.Contains(frame, core) {
			clean := bytes.NewBuffer(make([]byte, 0, len(frame)+64))
			_, _ = f.replacer.WriteString(clean, string(frame)) // a Buffer never fails
			return clean.Bytes()
		}
	}
	return frame
}
