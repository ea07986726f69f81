package discourse

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// A pipeWriter is an http.ResponseWriter whose body is read while it is written.
type pipeWriter struct {
	*io.PipeWriter
	response *http.Response
	begin    func()
}

func (w pipeWriter) Header() http.Header    { return w.response.Header }
func (w pipeWriter) WriteHeader(status int) { w.response.StatusCode = status }

func (w pipeWriter) Write(p []byte) (int, error) {
	w.begin()
	return w.PipeWriter.Write(p)
}

// streamReply calls a handler, and returns its reply at the first write, as a chunked poll needs.
func streamReply(h http.Handler, req *http.Request) (*http.Response, error) {
	body, sink := io.Pipe()
	begun := make(chan struct{})
	w := pipeWriter{sink, &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: body}, sync.OnceFunc(func() { close(begun) })}
	ctx := req.Context()
	context.AfterFunc(ctx, func() { sink.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer sink.Close()
		defer w.begin()
		h.ServeHTTP(w, req)
	}()
	<-begun
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return w.response, nil
}
