package decode

import (
	"cmp"
	"slices"
	"strings"

	"github.com/feedgate/feedgate/ingest"
)

// Fields says where a frame keeps each value, as a dotted path such as
// "data.author.id". An empty path means the default.
type Fields struct {
	ID           string `yaml:"id"`
	SID          string `yaml:"sid"`
	Op           string `yaml:"op"`
	Type         string `yaml:"type"`
	Time         string `yaml:"time"`
	KindFinal    string `yaml:"kind_final"`
	Keyword      string `yaml:"keyword"`
	TargetID     string `yaml:"target_id"`
	TargetHandle string `yaml:"target_handle"`
	AuthorID     string `yaml:"author_id"`
	AuthorHandle string `yaml:"author_handle"`
	AuthorName   string `yaml:"author_name"`
	PostID       string `yaml:"post_id"`
	Text         string `yaml:"text"`
	Media        string `yaml:"media"`
	Refs         string `yaml:"refs"`
	Counts       string `yaml:"counts"`
}

// The fields, as indexes into [Fields.paths] and fieldNames.
const (
	fieldID = iota
	fieldSID
	fieldOp
	fieldType
	fieldTime
	fieldKindFinal
	fieldKeyword
	fieldTargetID
	fieldTargetHandle
	fieldAuthorID
	fieldAuthorHandle
	fieldAuthorName
	fieldPostID
	fieldText
	fieldMedia
	fieldRefs
	fieldCounts
	numFields
)

var fieldNames = [numFields]string{
	"id", "sid", "op", "type", "time", "kind_final", "keyword",
	"target_id", "target_handle", "author_id", "author_handle", "author_name", "post_id", "text",
	"media", "refs", "counts",
}

func (f Fields) paths() []string {
	return []string{
		fieldID:           cmp.Or(f.ID, "id"),
		fieldSID:          cmp.Or(f.SID, "sid"),
		fieldOp:           cmp.Or(f.Op, "op"),
		fieldType:         cmp.Or(f.Type, "type"),
		fieldTime:         cmp.Or(f.Time, "ts"),
		fieldKindFinal:    cmp.Or(f.KindFinal, "kind_final"),
		fieldKeyword:      cmp.Or(f.Keyword, "keyword"),
		fieldTargetID:     cmp.Or(f.TargetID, "target.id"),
		fieldTargetHandle: cmp.Or(f.TargetHandle, "target.screen_name"),
		fieldAuthorID:     cmp.Or(f.AuthorID, "data.author.id"),
		fieldAuthorHandle: cmp.Or(f.AuthorHandle, "data.author.screen_name"),
		fieldAuthorName:   cmp.Or(f.AuthorName, "data.author.name"),
		fieldPostID:       cmp.Or(f.PostID, "data.id"),
		fieldText:         cmp.Or(f.Text, "data.text"),
		fieldMedia:        cmp.Or(f.Media, "data.media"),
		fieldRefs:         cmp.Or(f.Refs, "data.refs"),
		fieldCounts:       cmp.Or(f.Counts, "data.counts"),
	}
}

// Validate returns an [ingest.KeyError] for the first bad path.
func (f Fields) Validate() error {
	for i, path := range f.paths() {
		if slices.Contains(strings.Split(path, "."), "") {
			return ingest.BadKey("fields."+fieldNames[i], "is %q: write names with single dots between them, such as data.author.id", path)
		}
	}
	return nil
}
