package x

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/profile"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/ingest/x/xtest/vendors"
	"github.com/feedgate/feedgate/internal/ingesttest"
)

// useFourCores lets a predecoder work on a machine that has only one.
func useFourCores(t *testing.T) {
	runtime.GOMAXPROCS(4)
	t.Cleanup(runtime.SetDefaultGOMAXPROCS)
}

func decoderMaker(t *testing.T, config Config) func() *decode.Decoder {
	config.URL = "ws://127.0.0.1/"
	config.Token = token
	source, err := New(config, ingesttest.Monitor(origin))
	if err != nil {
		t.Fatal(err)
	}
	return func() *decode.Decoder { return source.newDecoder(1 << 20) }
}

func framesOf(texts []string) []transport.Frame {
	var frames []transport.Frame
	for _, text := range texts {
		frames = append(frames, transport.Frame{Data: []byte(text), Received: time.Now()})
	}
	return frames
}

func TestPredecodedFramesAreWhatOneDecoderGives(t *testing.T) {
	useFourCores(t)
	for _, provider := range profile.Names() {
		mock, err := vendors.New(vendors.Options{Provider: provider})
		if err != nil {
			t.Fatal(err)
		}
		for _, post := range vendors.SamplePosts(1, 100) {
			mock.Publish(post)
		}
		frames := framesOf(append(mock.Frames(), "", "{", "\xff", `{"errors":[{"title":"`+token+`"}]}`, `{"a":1}{"b":2}`))
		newDecoder := decoderMaker(t, Config{Provider: provider})

		decoded := newPredecoder(newDecoder).decode(frames)
		decoder := newDecoder()
		for i, f := range frames {
			if want := decoder.Decode(decodable(f)); !reflect.DeepEqual(decoded.of(i), want) {
				t.Fatalf("%s: frame %s gives\n%+v, want\n%+v", provider, f.Data, decoded.of(i), want)
			}
		}
	}
}

func TestPredecoderLeavesLargeWorkToTheCaller(t *testing.T) {
	useFourCores(t)
	const originalSize = 500_000
	newDecoder := decoderMaker(t, Config{JQ: fmt.Sprintf(`{id, type: "t", original: ("a" * %d)}`, originalSize)})
	texts := []string{fmt.Sprintf(`{"id":"large","text":%q}`, strings.Repeat("a", maxPredecodedFrame))}
	for i := range 200 {
		texts = append(texts, fmt.Sprintf(`{"id":%d}`, i))
	}

	decoded := newPredecoder(newDecoder).decode(framesOf(texts))
	if decoded.of(0) != nil {
		t.Error("the large frame was decoded beside others")
	}
	count := 0
	for _, items := range decoded {
		count += len(items)
	}
	if most := maxPredecodedBytes/originalSize + 4; count == 0 || count > most {
		t.Errorf("%d frames were decoded, want 1 to %d", count, most)
	}
}

func TestBacklogThroughAProgramKeepsItsOrder(t *testing.T) {
	useFourCores(t)
	configured(t, "live and replayed", xtest.Options{ReplayLimit: 700}, Config{JQ: `.`}, func(r *rig) {
		r.publish(2000)
		r.kill()
		r.outage(2000)
		r.want(r.feed.Stats().Limited >= 2, "no replay was cut")
		r.wantAll()
	})
}
