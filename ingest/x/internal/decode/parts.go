package decode

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"

	"github.com/feedgate/feedgate/schema"
)

// A partsReader reads a post's media, references and counts. What is in another
// shape is left out, not rejected: the record's original still has it.
//
// A list is nil unless the frame has one. An empty list stays empty, and so
// clears the list in a subscriber's row.
type partsReader struct {
	mediaList, refList *list
	countsPicker       *picker

	// allMedia and allRefs hold the lists of one frame, and are reused for the next.
	allMedia []schema.Media
	allRefs  []schema.Ref
	block    strings.Builder
	unquoted []byte
}

// The indexes of each picker's paths.
const (
	mediaType = iota
	mediaURL
	mediaThumbnail
)

const (
	refKind = iota
	refPostID
	refText
	refAuthorID
	refAuthorHandle
	refAuthorScreenName
	refAuthorName
)

// newPartsReader reads the lists that p finds, so that they cost no pass of their own.
func newPartsReader(p *picker, paths []string) *partsReader {
	return &partsReader{
		mediaList: p.addList(paths[fieldMedia], []string{mediaType: "type", mediaURL: "url", mediaThumbnail: "thumbnail"}),
		refList: p.addList(paths[fieldRefs], []string{
			refKind: "kind", refPostID: "post_id", refText: "text", refAuthorID: "author.id",
			refAuthorHandle: "author.handle", refAuthorScreenName: "author.screen_name", refAuthorName: "author.name",
		}),
		countsPicker: newPicker([]string{"likes", "reposts", "replies", "quotes", "views"}),
	}
}

// reset begins a frame. The lists of the one before become invalid.
func (r *partsReader) reset() {
	r.allMedia = reuse(r.allMedia)
	r.allRefs = reuse(r.allRefs)
}

func (r *partsReader) media() []schema.Media {
	return readList(r.mediaList, &r.allMedia, func(v []jsontext.Value) (schema.Media, bool) {
		m := schema.Media{Type: r.text(v[mediaType]), URL: r.text(v[mediaURL]), Thumbnail: r.text(v[mediaThumbnail])}
		return m, m.URL != "" || m.Thumbnail != ""
	})
}

func (r *partsReader) refs() []schema.Ref {
	return readList(r.refList, &r.allRefs, func(v []jsontext.Value) (schema.Ref, bool) {
		handle := cmp.Or(r.text(v[refAuthorHandle]), r.text(v[refAuthorScreenName]))
		ref := schema.Ref{
			Kind: schema.RefKind(r.text(v[refKind])), PostID: r.text(v[refPostID]), Text: r.text(v[refText]),
			Author: schema.Account{ID: r.text(v[refAuthorID]), Handle: bareHandle(handle), Name: r.text(v[refAuthorName])},
		}
		return ref, slices.Contains(schema.RefKinds(), ref.Kind)
	})
}

func (r *partsReader) counts(object jsontext.Value) schema.Counts {
	if object.Kind() != '{' || r.countsPicker.pick(object) != nil {
		return schema.Counts{}
	}
	var c schema.Counts
	numbers := new([5]int64) // one allocation for all
	for i, count := range []**int64{&c.Likes, &c.Reposts, &c.Replies, &c.Quotes, &c.Views} {
		if n, ok := parseCount(r.countsPicker.values[i]); ok {
			numbers[i] = n
			*count = &numbers[i]
		}
	}
	return c
}

// parseCount reads a whole number, which some providers put in a string.
func parseCount(v jsontext.Value) (n int64, ok bool) {
	if !present(v) {
		return 0, false
	}
	n, err := strconv.ParseInt(string(bytes.Trim(v, `"`)), 10, 64)
	return n, err == nil && n >= 0
}

// readList appends the elements that read accepts to all, and returns them. If
// there are elements and it accepts none, the list is in another shape, and the result is nil.
func readList[T any](l *list, all *[]T, read func([]jsontext.Value) (T, bool)) []T {
	if !l.found {
		return nil
	}
	if len(l.values) == 0 {
		return []T{}
	}
	start := len(*all)
	for row := range l.rows() {
		if value, ok := read(row); ok {
			*all = append(*all, value)
		}
	}
	if len(*all) == start {
		return nil
	}
	return slices.Clip((*all)[start:])
}

// text is like the function of that name, but puts many strings in one allocation.
func (r *partsReader) text(v jsontext.Value) string {
	const blockSize = 8 << 10
	if v == nil {
		return ""
	}
	content := r.content(v)
	if r.block.Cap()-r.block.Len() < len(content) {
		r.block.Reset() // the strings so far keep the old block
		r.block.Grow(max(blockSize, len(content)))
	}
	start := r.block.Len()
	r.block.Write(content)
	return r.block.String()[start:]
}

// content is the text of v, until the next call.
func (r *partsReader) content(v jsontext.Value) []byte {
	if isUnescapedString(v) {
		return v[1 : len(v)-1]
	}
	r.unquoted, _ = appendText(r.unquoted[:0], v)
	return r.unquoted
}
