// Package bus follows a forum's message bus with one long poll: the channels
// for new posts, removed topics and categories, and one for each watched topic.
//
// The bus is only ever a reason to read something sooner. It loses messages
// silently, so a source must reach the truth without it.
package bus

import (
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// pollGap is the least time between the starts of two polls.
	pollGap = 200 * time.Millisecond
	// firstChunkWait is how long a chunked poll may stay silent at first. The bus
	// sends an array at once, so a longer silence means that a proxy buffers the reply.
	firstChunkWait = 3 * time.Second
	// unchunkedFor is how long polls then go without chunks before they try again.
	unchunkedFor = 30 * time.Minute
	// joinQuiet is how long no topic must have become watched before a held poll
	// is replaced by one that includes the newcomers.
	joinQuiet = 250 * time.Millisecond
)

var (
	errReplaced = errors.New("a new poll takes this one's place")
	errBuffered = errors.New("the poll's first chunk did not arrive")
)

// A Poll is one POST request to the bus.
type Poll struct {
	Path string
	// Body is JSON, as a form could not hold many channels.
	Body []byte
	// Chunked lets the forum stream messages for 25 s. Otherwise the request
	// carries the header Dont-Chunk, and the first message ends it.
	Chunked bool
	// Sending is called when the request leaves, after any wait for the budget.
	Sending func()
	// Read takes the body of a reply of status 200 while it arrives.
	Read func(io.Reader) error
}

// A Poller sends a poll once. If its error has the method RetryAfter()
// time.Duration, the next poll waits that long.
type Poller interface {
	Poll(ctx context.Context, p Poll) error
}

// Options configure a [Listener]. Its functions are called one at a time, except
// for CanSpare, and should return soon.
type Options struct {
	Poller Poller
	// Topics is how many topics to watch.
	Topics int
	// IdleGap is the least time between polls that bring no news.
	IdleGap time.Duration
	// CanSpare reports whether there is a request to spare for subscribing to
	// topics early. If not, they wait for the next poll.
	CanSpare func() bool
	// OnNews takes what the messages mean.
	OnNews func(News)
	// OnResult takes nil whenever the bus answers, and the error of each poll that fails.
	OnResult func(error)
}

// A Listener is a place in a forum's message bus. It is safe for concurrent use.
type Listener struct {
	opts Options
	path string

	mu           sync.Mutex
	subscription *subscription
	polls        int64
	// joined is set once a topic is watched that the present poll lacks.
	joined bool
	// replace, while a poll is held, is the timer that ends it for such topics.
	replace *time.Timer
}

// NewListener returns a listener that watches no topic yet.
func NewListener(opts Options) *Listener {
	return &Listener{
		opts: opts, path: "/message-bus/" + strings.ToLower(rand.Text()) + "/poll",
		subscription: newSubscription(opts.Topics),
	}
}

// Saw notes a published post. The topics with the highest post ids are watched.
func (l *Listener) Saw(topic, post int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.subscription.saw(topic, post) {
		return
	}
	l.joined = true
	if l.replace != nil {
		l.replace.Reset(joinQuiet)
	}
}

// Save returns the watched topics and their positions, in about 5 bytes for each.
func (l *Listener) Save() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.subscription.marshal()
}

// Load continues from what Save returned, so that the bus delivers what it has
// kept of the time in between. Call it before Run.
func (l *Listener) Load(saved []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subscription.unmarshal(saved)
}

// Check subscribes once, to see whether the bus works.
func Check(ctx context.Context, poller Poller) error {
	l := NewListener(Options{Poller: poller, OnNews: func(News) {}, OnResult: func(error) {}})
	_, err := l.poll(ctx, false)
	return err
}

// Run polls until ctx ends.
func (l *Listener) Run(ctx context.Context) error {
	backoff := retry.Backoff{Min: time.Second, Max: time.Minute}
	var chunkFrom time.Time
	for {
		began := time.Now()
		hadNews, err := l.poll(ctx, !began.Before(chunkFrom))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		next := began.Add(pollGap)
		switch {
		case errors.Is(err, errReplaced):
		case errors.Is(err, errBuffered):
			chunkFrom = time.Now().Add(unchunkedFor)
		case err != nil:
			l.opts.OnResult(err)
			next = time.Now().Add(max(backoff.Next(), askedWait(err)))
		case hadNews:
			backoff.Reset()
		default:
			backoff.Reset()
			next = began.Add(l.opts.IdleGap)
		}
		if err := retry.Sleep(ctx, time.Until(next)); err != nil {
			return err
		}
	}
}

func askedWait(err error) time.Duration {
	var limited interface{ RetryAfter() time.Duration }
	if errors.As(err, &limited) {
		return limited.RetryAfter()
	}
	return 0
}

// poll sends one poll, and passes on its news until it ends.
func (l *Listener) poll(ctx context.Context, chunked bool) (hadNews bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer l.endHold()
	defer cancel(nil)
	silence := time.AfterFunc(firstChunkWait, func() { cancel(errBuffered) })
	silence.Stop()
	defer silence.Stop()

	asked, body, err := l.request()
	if err != nil {
		return false, err
	}
	accepted := false
	onChunk := func(messages []message) {
		silence.Stop()
		var news News
		news, accepted = l.apply(messages, asked)
		asked = nil
		if accepted {
			l.opts.OnResult(nil)
		}
		if !news.empty() {
			hadNews = true
			l.opts.OnNews(news)
		}
	}
	err = l.opts.Poller.Poll(ctx, Poll{
		Path: l.path, Body: body, Chunked: chunked,
		Sending: func() {
			if chunked {
				silence.Reset(firstChunkWait)
			}
			l.beginHold(cancel)
		},
		Read: func(reply io.Reader) error { return readChunks(reply, onChunk) },
	})
	switch {
	case ctx.Err() != nil:
		return hadNews, context.Cause(ctx)
	case err != nil:
		return hadNews, fmt.Errorf("poll the message bus: %w", err)
	case !accepted:
		return hadNews, errors.New("poll the message bus: it did not take the subscription")
	}
	return hadNews, nil
}

// request returns the positions that the next poll asks for, and its body.
func (l *Listener) request() (map[string]int64, []byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.joined = false
	l.polls++
	positions := l.subscription.positions()
	positions["__seq"] = l.polls // the bus ends this client's older poll
	body, err := json.Marshal(positions)
	return positions, body, err
}

// apply takes one array. Only a poll's first array comes with what was asked for.
func (l *Listener) apply(messages []message, asked map[string]int64) (news News, accepted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	news = l.subscription.apply(messages)
	l.subscription.settle(asked)
	return news, l.subscription.accepted()
}

// beginHold arranges to end the held poll if it lacks a watched topic, once there
// is a request to spare.
func (l *Listener) beginHold(cancel context.CancelCauseFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replace = time.AfterFunc(joinQuiet, func() {
		if l.opts.CanSpare() {
			cancel(errReplaced)
			return
		}
		l.retryReplace()
	})
	if !l.joined {
		l.replace.Stop()
	}
}

func (l *Listener) retryReplace() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.replace != nil && l.joined {
		l.replace.Reset(joinQuiet)
	}
}

func (l *Listener) endHold() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.replace != nil {
		l.replace.Stop()
		l.replace = nil
	}
}
