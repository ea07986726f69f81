package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

// A contender copies feeds to the stream X.
type contender struct {
	name    string
	ordered bool
	start   func(*rig, []feed) (*process, error)
	msgID   func(feed, xtest.Event) string
}

func feedgate(extra string) contender {
	return contender{
		name: "feedgate", ordered: true,
		start: func(r *rig, feeds []feed) (*process, error) { return r.startFeedgate(r.feedsConfig(extra, feeds...)) },
		msgID: func(f feed, e xtest.Event) string { return schema.MsgID(schema.KindX.Source(f.name), e.RecordID()) },
	}
}

// bento has the fastest settings that we found, with and without the order.
// The mapping is in Bloblang, Bento's own language, and may be empty.
func bento(ordered bool, mapping string) contender {
	name := "Bento unordered"
	inFlight := 256
	env := []string{"GOGC=400"}
	if ordered {
		name = "Bento ordered"
		inFlight = 1
		env = append(env, "GOMAXPROCS=1")
	}
	pipeline := "{}"
	if mapping != "" {
		pipeline = fmt.Sprintf("{threads: %d, processors: [{mapping: %q}]}", min(inFlight, runtime.NumCPU()), mapping)
	}
	start := func(r *rig, feeds []feed) (*process, error) {
		file := filepath.Join(r.dir, "bento.yaml")
		config := fmt.Sprintf(`{http: {enabled: false}, logger: {level: WARN}, metrics: {none: {}},
			input: {websocket: {url: %q}}, pipeline: %s,
			output: {nats_jetstream: {urls: [%q], max_in_flight: %d, subject: 'x.${! json("type") }', headers: {Nats-Msg-Id: '${! json("id") }'}}}}`,
			feeds[0].url, pipeline, r.natsURL, inFlight)
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			return nil, err
		}
		return r.start(env, r.Bento, "-c", file)
	}
	return contender{name: name, ordered: ordered, start: start, msgID: func(_ feed, e xtest.Event) string { return e.ID }}
}

// One mapping in two languages. Each picks a post's parts as a provider profile
// does, and keeps the provider's frame.
const (
	jqMapping = `{id, sid, op, type, ts, target, data: (.data | {id, text,
		author: {id: .author.id, screen_name: .author.screen_name, name: .author.name},
		media: [.media[]? | objects | {type: "image", url}]})}`
	bloblangMapping = `root = {"id": this.id, "sid": this.sid, "op": this.op, "type": this.type, "ts": this.ts, "target": this.target,
		"data": {"id": this.data.id, "text": this.data.text,
			"author": {"id": this.data.author.id, "screen_name": this.data.author.screen_name, "name": this.data.author.name},
			"media": this.data.media.or([]).filter(m -> m.type() == "object").map_each(m -> {"type": "image", "url": m.url})},
		"original": this}`
)

// connect starts the contender, and waits until it reads every feed.
func (c contender) connect(ctx context.Context, r *rig, feeds ...feed) (*process, error) {
	p, err := c.start(r, feeds)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for i := 0; err == nil && i < len(feeds); i++ {
		err = feeds[i].WaitConnected(ctx)
	}
	return p, err
}

// verify checks the stream against the feeds' logs.
func (c contender) verify(ctx context.Context, r *rig, feeds ...feed) error {
	want := make([][]string, len(feeds))
	for i, f := range feeds {
		for _, e := range f.Log() {
			want[i] = append(want[i], c.msgID(f, e))
		}
	}
	return r.verify(ctx, "X", c.ordered, want...)
}

// publishBare is the ceiling: it sends one ready-made record under each id, with
// feedgate's headers, in one fast-ingest batch, and does nothing else.
func (r *rig) publishBare(ctx context.Context, record *jetstream.RawStreamMsg, ids []string) error {
	batch, err := jetstreamext.NewFastPublisher(r.js, jetstreamext.FastPublishFlowControl{Flow: 500, MaxOutstandingAcks: 4})
	if err != nil {
		return err
	}
	msg := &nats.Msg{Subject: record.Subject, Data: record.Data, Header: record.Header}
	for i, id := range ids {
		msg.Header[jetstream.MsgIDHeader][0] = id
		msg.Header[jetstream.ExpectedLastSeqHeader][0] = strconv.Itoa(i)
		if _, err := batch.AddMsg(msg); err != nil {
			return err
		}
	}
	_, err = batch.Close(ctx)
	return err
}
