package x

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/feedgate/feedgate/internal/redact"
)

// minSecret is the length from which a value is unlikely to occur by chance.
const minSecret = 8

// A scrubber hides the credentials that a provider echoes.
type scrubber struct {
	longOnes, shortOnes filter
	inErrors            *strings.Replacer
}

func newScrubber(c Config) *scrubber {
	var long, short []string
	for _, secret := range c.credentials() {
		if len(secret) < minSecret {
			short = append(short, secret)
		} else {
			long = append(long, secret)
		}
	}
	return &scrubber{longOnes: newFilter(long), shortOnes: newFilter(short), inErrors: redact.New(c.Secrets()...)}
}

// event leaves short credentials alone: in an event, they are most likely words.
func (s *scrubber) event(frame []byte) []byte { return s.longOnes.apply(frame) }

// short finishes the work of event, for a frame that proved to be none.
func (s *scrubber) short(frame []byte) []byte { return s.shortOnes.apply(frame) }

func (s *scrubber) all(frame []byte) []byte { return s.short(s.event(frame)) }

func (s *scrubber) error(err error) error {
	return errors.New(s.inErrors.Replace(redact.WithoutURL(err).Error()))
}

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
