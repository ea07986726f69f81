package discourse

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/internal/rawjson"
)

const (
	// A page's posts are kept whole up to maxReply in all, and each up to minKept regardless.
	minKept = 1 << 20
	maxPage = maxReply + pageSize*minKept
)

// An element is one entry of the post list, not yet parsed.
type element struct {
	// kept is the whole of it, or its start if size is greater.
	kept  []byte
	size  int64
	depth int
}

// splitPosts reads the list in a reply of /posts.json. It looks at nothing but
// quotes and brackets, so a post that is broken or huge spoils no other.
func splitPosts(reply io.Reader, visit func(element)) error {
	list, ok := postList(reply)
	if !ok {
		return errNotDiscourse
	}
	for n, kept := 0, 0; n <= 20*pageSize && kept <= maxPage; n++ {
		e, end, err := nextElement(list, max(maxReply-kept, minKept))
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case err != nil, end == '}', end == ',' && e.size == 0:
			return errNotDiscourse
		case e.size > 0:
			visit(e)
			kept += len(e.kept)
		}
		if end == ']' {
			return nil
		}
	}
	return errNotDiscourse
}

// postList returns what follows the opening bracket of latest_posts.
func postList(reply io.Reader) (*bufio.Reader, bool) {
	dec := jsontext.NewDecoder(io.LimitReader(reply, minKept), rawjson.Lenient)
	if t, err := dec.ReadToken(); err != nil || t.Kind() != '{' {
		return nil, false
	}
	for {
		name, err := dec.ReadToken()
		if err != nil || name.Kind() != '"' {
			return nil, false
		}
		if name.String() == "latest_posts" {
			t, err := dec.ReadToken()
			return bufio.NewReaderSize(io.MultiReader(bytes.NewReader(dec.UnreadBuffer()), reply), 16<<10), err == nil && t.Kind() == '['
		}
		if dec.SkipValue() != nil {
			return nil, false
		}
	}
}

// nextElement reads up to the comma or bracket that ends an element, and returns that too.
func nextElement(list *bufio.Reader, keep int) (e element, end byte, err error) {
	var n rawjson.Nesting
	for end == 0 {
		if _, err := list.Peek(1); err != nil {
			return e, 0, err
		}
		chunk, _ := list.Peek(list.Buffered())
		i := n.End(chunk)
		if i < len(chunk) {
			end = chunk[i]
		}
		e.kept, e.size = append(e.kept, chunk[:min(i, keep-len(e.kept))]...), e.size+int64(i)
		_, _ = list.Discard(min(i+1, len(chunk))) // it is in the buffer
	}
	trimmed := bytes.Trim(e.kept, " \t\r\n")
	return element{trimmed, e.size - int64(len(e.kept)-len(trimmed)), n.Deepest}, end, nil
}
