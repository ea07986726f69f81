package discoursetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// A reply is made while the forum is locked, and written afterwards.
type reply struct {
	status int
	header [][2]string
	body   []byte
	hang   bool
	// stream, if set, writes the reply itself, over time.
	stream func(http.ResponseWriter)
}

func (r reply) with(name, value string) reply {
	r.header = append(slices.Clip(r.header), [2]string{name, value})
	return r
}

func (r reply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(r.body)))
	for _, h := range r.header {
		w.Header().Set(h[0], h[1])
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // a client that left is not the forum's problem
}

func success(body []byte) reply { return reply{status: http.StatusOK, body: body} }

func refusal(status int, errorType string) reply {
	return reply{status: status, body: fmt.Appendf(nil, `{"errors":["%s"],"error_type":"%s"}`, http.StatusText(status), errorType)}
}

func notFound() reply  { return refusal(http.StatusNotFound, "not_found") }
func forbidden() reply { return refusal(http.StatusForbidden, "invalid_access") }

// applicationError is how Discourse itself fails, as opposed to its proxy.
func applicationError() reply {
	return reply{status: http.StatusInternalServerError, body: []byte(`{"status":500,"error":"Internal Server Error"}`)}
}

func plainText(status int, text string) reply {
	return reply{status: status, body: []byte(text)}.with("Content-Type", "text/plain")
}

// marshal encodes one of the simulator's own values, which cannot fail.
func marshal(v any) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return b
}
