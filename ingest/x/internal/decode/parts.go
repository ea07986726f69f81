package decode

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// A partsReader reads a post's media, references and counts. What is in another
// shape is left out, not rejected: the record's original still has it.
//
// A list is nil unless the frame has one. An empty list stays empty, and so
// clears the list in a subscriber's row.
type partsReader struct {
	mediaPicker, refPicker, countsPicker *picker

	list      jsontext.Decoder
	listInput bytes.Buffer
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

func newPartsReader() partsReader {
	return partsReader{
		mediaPicker: newPicker([]string{mediaType: "type", mediaURL: "url", mediaThumbnail: "thumbnail"}),
		refPicker: newPicker([]string{
			refKind: "kind", refPostID: "post_id", refText: "text", refAuthorID: "author.id",
			refAuthorHandle: "author.handle", refAuthorScreenName: "author.screen_name", refAuthorName: "author.name",
		}),
		countsPicker: newPicker([]string{"likes", "reposts", "replies", "quotes", "views"}),
	}
}

func (r *partsReader) media(list jsontext.Value) []schema.Media {
	if list.Kind() != '[' {
		return nil
	}
	return readList(r.elements(list), func(element jsontext.Value) (schema.Media, bool) {
		m := schema.Media{URL: text(element)} // some providers list bare addresses
		if r.mediaPicker.pick(element) == nil {
			v := r.mediaPicker.values
			m = schema.Media{Type: text(v[mediaType]), URL: text(v[mediaURL]), Thumbnail: text(v[mediaThumbnail])}
		}
		return m, element.Kind() != '0' && (m.URL != "" || m.Thumbnail != "")
	})
}

func (r *partsReader) refs(list jsontext.Value) []schema.Ref {
	if list.Kind() != '[' {
		return nil
	}
	return readList(r.elements(list), func(element jsontext.Value) (schema.Ref, bool) {
		if r.refPicker.pick(element) != nil {
			return schema.Ref{}, false
		}
		v := r.refPicker.values
		handle := cmp.Or(text(v[refAuthorHandle]), text(v[refAuthorScreenName]))
		ref := schema.Ref{
			Kind: schema.RefKind(text(v[refKind])), PostID: text(v[refPostID]), Text: text(v[refText]),
			Author: schema.Account{ID: text(v[refAuthorID]), Handle: bareHandle(handle), Name: text(v[refAuthorName])},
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

// elements yields the values in a valid JSON array.
func (r *partsReader) elements(list jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		r.listInput = *bytes.NewBuffer(list)
		r.list.Reset(&r.listInput, rawjson.Lenient)
		if _, err := r.list.ReadToken(); err != nil {
			return
		}
		for r.list.PeekKind() != ']' {
			element, err := r.list.ReadValue()
			if err != nil || !yield(element) {
				return
			}
		}
	}
}

// readList keeps the elements that read accepts. If there are elements and it
// accepts none, the list is in another shape, and the result is nil.
func readList[T any](elements iter.Seq[jsontext.Value], read func(jsontext.Value) (T, bool)) []T {
	kept := []T{}
	skipped := false
	for element := range elements {
		if value, ok := read(element); ok {
			kept = append(kept, value)
		} else {
			skipped = true
		}
	}
	if skipped && len(kept) == 0 {
		return nil
	}
	return kept
}
