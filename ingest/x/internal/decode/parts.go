package decode

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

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

func (r *partsReader) media() []schema.Media {
	return readList(r.mediaList, func(v []jsontext.Value) (schema.Media, bool) {
		m := schema.Media{Type: r.text(v[mediaType]), URL: r.text(v[mediaURL]), Thumbnail: r.text(v[mediaThumbnail])}
		return m, m.URL != "" || m.Thumbnail != ""
	})
}

func (r *partsReader) refs() []schema.Ref {
	return readList(r.refList, func(v []jsontext.Value) (schema.Ref, bool) {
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
	for i, count := range []**int64{&c.Likes, &c.Reposts, &c.Replies, &c.Quotes, &c.Views} {
		*count = parseCount(r.countsPicker.values[i])
	}
	return c
}

// parseCount reads a whole number, which some providers put in a string.
func parseCount(v jsontext.Value) *int64 {
	if !present(v) {
		return nil
	}
	n, err := strconv.ParseInt(string(bytes.Trim(v, `"`)), 10, 64)
	if err != nil || n < 0 {
		return nil
	}
	return &n
}

// readList keeps the elements that read accepts. If there are elements and it
// accepts none, the list is in another shape, and the result is nil.
func readList[T any](l *list, read func([]jsontext.Value) (T, bool)) []T {
	if !l.found {
		return nil
	}
	kept := make([]T, 0, len(l.values)/l.width)
	for row := range l.rows() {
		if value, ok := read(row); ok {
			kept = append(kept, value)
		}
	}
	if len(kept) == 0 && len(l.values) > 0 {
		return nil
	}
	return kept
}

// text is like the function of that name, but puts many strings in one allocation.
func (r *partsReader) text(v jsontext.Value) string {
	const blockSize = 8 << 10
	if v == nil {
		return ""
	}
	r.unquoted, _ = appendText(r.unquoted[:0], v)
	if r.block.Cap()-r.block.Len() < len(r.unquoted) {
		r.block.Reset() // the strings so far keep the old block
		r.block.Grow(max(blockSize, len(r.unquoted)))
	}
	start := r.block.Len()
	r.block.Write(r.unquoted)
	return r.block.String()[start:]
}
