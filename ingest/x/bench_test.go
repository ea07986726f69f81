package x

import (
	"context"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/profile"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/ingest/x/xtest/vendors"
	"github.com/feedgate/feedgate/internal/ingesttest"
)

func eachShape(b *testing.B, run func(*testing.B, xtest.Options)) {
	for _, shape := range []struct {
		name string
		opts xtest.Options
	}{
		{"200B", xtest.Options{FrameSize: 200}},
		{"1kB", xtest.Options{FrameSize: 1000}},
		{"1kB-non-ASCII", xtest.Options{FrameSize: 1000, NonASCII: true}},
		{"50kB", xtest.Options{FrameSize: 50_000}},
	} {
		b.Run(shape.name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(shape.opts.FrameSize))
			run(b, shape.opts)
		})
	}
}

func benchSource(b *testing.B, config Config) *Source {
	config.Token = token
	source, err := New(config, ingesttest.Monitor(origin))
	if err != nil {
		b.Fatal(err)
	}
	return source
}

// BenchmarkDecode times a frame's way to an encoded record.
func BenchmarkDecode(b *testing.B) {
	eachShape(b, func(b *testing.B, opts xtest.Options) {
		feed := xtest.New(opts)
		feed.Publish(64)
		var frames [64]decode.Frame
		for i := range frames {
			frames[i] = decode.Frame{Data: feed.Frame(i), Received: time.Now()}
		}
		decoder := benchSource(b, Config{URL: "ws://feed.test"}).newDecoder(1 << 20)
		var body []byte
		for i := 0; b.Loop(); i++ {
			body = decoder.Decode(frames[i%len(frames)])[0].Event.AppendJSON(body[:0])
		}
	})
}

// countingLog stores nothing, and calls done after the last record.
type countingLog struct {
	ingest.Log
	left int
	done func()
}

func (l *countingLog) Append(records []ingest.Record, _ func()) error {
	if l.left -= len(records); l.left == 0 {
		l.done()
	}
	return nil
}

// BenchmarkRun times the whole source on a loopback socket, simulator included.
func BenchmarkRun(b *testing.B) {
	eachShape(b, func(b *testing.B, opts xtest.Options) {
		feed := xtest.New(opts)
		server := httptest.NewServer(feed)
		defer server.Close()
		ctx, cancel := context.WithCancel(b.Context())
		defer cancel()
		published := make(chan struct{})
		go func() {
			defer close(published)
			if feed.WaitConnected(ctx) == nil {
				feed.Publish(b.N)
			}
		}()
		log := &countingLog{Log: new(ingesttest.Stream).Open(), left: b.N, done: cancel}
		if err := benchSource(b, Config{URL: "ws://" + server.Listener.Addr().String()}).Run(ctx, log); err != nil {
			b.Error(err)
		}
		cancel()
		<-published
	})
}

// BenchmarkProfile decodes the frames of each provider's mock, keep-alives included.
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
			var frames []decode.Frame
			for _, text := range mock.Frames() {
				frames = append(frames, decode.Frame{Data: []byte(text), Received: time.Now()})
			}
			decoder := benchSource(b, Config{Provider: provider, URL: "ws://127.0.0.1/"}).newDecoder(1 << 20)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				decoder.Decode(frames[i%len(frames)])
			}
		})
	}
}
