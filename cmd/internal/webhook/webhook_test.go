package webhook

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

var quiet = slog.New(slog.DiscardHandler)

// forum takes a call whose body is a post id, or "ping".
type forum struct{}

func (forum) Webhook(header http.Header, body []byte) (ingest.Command, error) {
	if header.Get("Signature") != "right" {
		return ingest.Command{}, ingest.ErrBadSignature
	}
	text := strings.TrimSpace(string(body))
	if text == "ping" {
		return ingest.Command{}, nil
	}
	id, err := strconv.ParseInt(text, 10, 64)
	return ingest.Command{Refetch: &ingest.Refetch{PostIDs: []int64{id}}}, err
}

func TestAnswers(t *testing.T) {
	sent := make(chan ingest.Command, 10)
	s, err := Listen("127.0.0.1:0", Options{
		Log: quiet,
		Receiver: func(origin ingest.Origin) ingest.WebhookReceiver {
			if origin != (ingest.Origin{Kind: schema.KindDiscourse, Name: "meta"}) {
				return nil
			}
			return forum{}
		},
		Send: func(_ context.Context, _ string, command ingest.Command) error {
			sent <- command
			return nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()

	largest := "7" + strings.Repeat(" ", MaxBody-1)
	for _, call := range []struct {
		what, method, path, signature string
		body                          io.Reader
		want                          int
	}{
		{"a wrong signature", "POST", "/discourse/meta", "wrong", strings.NewReader("1"), 401},
		{"another name", "POST", "/discourse/other", "right", strings.NewReader("2"), 404},
		{"another kind", "POST", "/x/meta", "right", strings.NewReader("3"), 404},
		{"a GET", "GET", "/discourse/meta", "right", nil, 405},
		{"the metrics", "GET", "/metrics", "right", nil, 404},
		{"a bad payload", "POST", "/discourse/meta", "right", strings.NewReader("{"), 400},
		{"one byte too many", "POST", "/discourse/meta", "right", strings.NewReader(largest + " "), 413},
		{"the same with no length", "POST", "/discourse/meta", "right", io.MultiReader(strings.NewReader(largest + " ")), 413},
		{"a ping", "POST", "/discourse/meta", "right", strings.NewReader("ping"), 200},
		{"the largest body", "POST", "/discourse/meta", "right", strings.NewReader(largest), 200},
	} {
		request, err := http.NewRequestWithContext(t.Context(), call.method, "http://"+s.Addr()+call.path, call.body)
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Signature", call.signature)
		request.Header.Set("Expect", "100-continue") // or an early refusal could break the upload
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatalf("%s: %v", call.what, err)
		}
		response.Body.Close()
		if response.StatusCode != call.want {
			t.Errorf("%s got %d, want %d", call.what, response.StatusCode, call.want)
		}
	}
	want := ingest.Refetch{PostIDs: []int64{7}, Background: true}
	if got := *(<-sent).Refetch; !reflect.DeepEqual(got, want) {
		t.Errorf("the first command is %+v, want %+v", got, want)
	}
}

// owner is a source's owner that can be away.
type owner struct {
	mu       sync.Mutex
	away     bool
	attempts int
	posts    map[int64]int
}

func (o *owner) send(_ context.Context, _ string, command ingest.Command) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.attempts++
	if o.away {
		return errors.New("no owner")
	}
	for _, id := range command.Refetch.PostIDs {
		o.posts[id]++
	}
	return nil
}

func (o *owner) comeBack() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.away = false
}

func post(id int64) ingest.Refetch { return ingest.Refetch{PostIDs: []int64{id}} }

func TestAFloodMakesFewCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := &owner{posts: map[int64]int{}}
		r := newRelay(o.send, quiet)
		for i := range int64(50_000) { // in one second
			if err := r.add("meta", post(i%5000)); err != nil {
				t.Fatal(err)
			}
			time.Sleep(20 * time.Microsecond)
		}
		time.Sleep(time.Second)
		r.close()
		if len(o.posts) != 5000 || o.attempts > 22 || len(r.waiting) != 0 {
			t.Errorf("%d posts in %d commands, and %d sources still wait", len(o.posts), o.attempts, len(r.waiting))
		}
	})
}

func TestAcceptedCallsWaitForAnOwnerUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := &owner{away: true, posts: map[int64]int{}}
		r := newRelay(o.send, quiet)
		accepted := 0
		for i := range int64(3 * maxBatch) {
			if r.add("meta", post(i)) == nil {
				accepted++
			}
			synctest.Wait()
		}
		if err := r.add("other", post(0)); err != nil {
			t.Errorf("one source's flood refused another's call: %v", err)
		}
		time.Sleep(time.Minute)
		o.comeBack()
		time.Sleep(time.Minute)
		r.close()
		if accepted != 1+maxBatch || len(o.posts) != accepted {
			t.Errorf("%d calls were accepted, and %d delivered", accepted, len(o.posts))
		}
	})
}

func TestTheRelayGivesUpOnASourceWithNoOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay((&owner{away: true}).send, quiet)
		if err := r.add("meta", post(1)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(giveUpAfter + time.Minute)
		r.close()
		if len(r.waiting) != 0 {
			t.Error("the relay still tries")
		}
	})
}
