package bus

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

func TestWhatMessagesMean(t *testing.T) {
	on := func(channel string, id int, data string) string {
		return fmt.Sprintf(`[{"message_id":%d,"channel":"%s","data":%s}]`, id, channel, data)
	}
	status := func(data string) string { return on(statusChannel, -1, data) }
	// Every channel is at position 10.
	for name, c := range map[string]struct {
		chunk string
		want  News
	}{
		"a new post":           {on("/latest", 11, `{"topic_id":7,"payload":{"category_id":3}}`), News{Scan: true, NewPosts: 1, NewPostsIn: []int64{3}}},
		"a withheld post":      {status(`{"/latest":11}`), News{Scan: true}},
		"an edit":              {on("/topic/7", 11, `{"id":70,"type":"revised"}`), News{Posts: []int64{70}}},
		"a deletion":           {on("/topic/7", 11, `{"id":70,"type":"deleted"}`), News{Posts: []int64{70}}},
		"a new title":          {on("/topic/7", 11, `{"id":70,"type":"revised","reload_topic":true}`), News{Posts: []int64{70}, Topics: []int64{7}}},
		"a timed publication":  {on("/topic/7", 11, `{"reload_topic":true,"refresh_stream":true}`), News{Topics: []int64{7}}},
		"a like":               {on("/topic/7", 11, `{"id":70,"type":"liked"}`), News{}},
		"counters":             {on("/topic/7", 11, `{"id":7,"type":"stats"}`), News{}},
		"a plugin's data":      {on("/topic/7", 11, `["revised"]`), News{}},
		"a withheld message":   {status(`{"/topic/7":11}`), News{SuspectTopics: []int64{7}}},
		"a skipped message":    {on("/topic/7", 12, `{"type":"liked"}`), News{}},
		"an expired channel":   {status(`{"/topic/7":0,"/categories":0}`), News{}},
		"a restarted channel":  {status(`{"/topic/7":2}`), News{SuspectTopics: []int64{7}}},
		"a deleted topic":      {on("/delete", 11, `{"topic_id":99}`), News{Topics: []int64{99}}},
		"a changed category":   {on("/categories", 11, `{"categories":[]}`), News{Categories: true}},
		"a withheld category":  {status(`{"/categories":11}`), News{Categories: true}},
		"an unchanged status":  {status(`{"/latest":10,"/topic/7":10,"/categories":10}`), News{}},
		"someone else's topic": {status(`{"/topic/8":3,"/topic/7/reactions":4}`), News{}},
	} {
		s := newSubscription(1)
		s.topics[7] = watched{newestPost: 70, position: 10}
		for channel := range s.site {
			s.site[channel] = 10
		}
		var got News
		err := readChunks(strings.NewReader(c.chunk), func(messages []message) { got = s.apply(messages) })
		if err != nil || !reflect.DeepEqual(got, c.want) || len(s.positions()) != 6 {
			t.Errorf("%s: %+v at %v, %v", name, got, s.positions(), err)
		}
	}
}

func TestTheMostRecentlyActiveTopicsAreWatchedAndSaved(t *testing.T) {
	s := newSubscription(3)
	for post := range int64(100) {
		s.saw(1+post, 1+post)
	}
	s.saw(5, 101)
	s.saw(6, 6)
	s.apply([]message{{Channel: "/topic/5", ID: 44}, {Channel: "/delete", ID: 3}, {Channel: "/latest", ID: 9}})
	restarted := newSubscription(2)
	restarted.unmarshal(s.marshal())
	want := map[string]int64{"/topic/5": 44, "/topic/100": lastFive, "/delete": 3, "/recover": -1, "/destroy": -1, "/latest": -1, "/categories": -1}
	if got := restarted.positions(); !maps.Equal(got, want) {
		t.Errorf("after a restart with a lower limit: %v", got)
	}
	for cut := range s.marshal() {
		damaged := newSubscription(3)
		damaged.unmarshal(s.marshal()[:cut])
		if len(damaged.topics) >= 3 {
			t.Errorf("%d bytes hold %v", cut, damaged.topics)
		}
	}
	if newSubscription(0).saw(1, 1) {
		t.Error("a topic is watched although none should be")
	}
}

func TestReadChunks(t *testing.T) {
	const one = `[{"message_id":1,"channel":"/a","data":"\r\n|\r\n"}]`
	for reply, want := range map[string]string{
		one:                                 "[1] <nil>",
		"[]\r\n|\r\n" + one + "\r\n|\r\n[]": "[0 1 0] <nil>",
		one + "\r\n|\r\n":                   "[1] <nil>",
		one + "\r\n|\r\n[{":                 "[1] " + errNotBus.Error(),
		"":                                  "[] " + errNotBus.Error(),
		"<html>":                            "[] " + errNotBus.Error(),
		strings.Repeat("[", 20_000):         "[] " + errNotBus.Error(),
	} {
		var sizes []int
		err := readChunks(iotest.OneByteReader(strings.NewReader(reply)), func(m []message) { sizes = append(sizes, len(m)) })
		if got := fmt.Sprint(sizes, err); got != want {
			t.Errorf("%.40q gives %s, want %s", reply, got, want)
		}
	}
	broken := io.MultiReader(strings.NewReader("[]"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := readChunks(broken, func([]message) {}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a broken connection gives %v", err)
	}
}
