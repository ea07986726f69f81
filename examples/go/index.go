package main

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/feedgate/feedgate/schema"
)

// An index holds exactly the posts that the upstreams show, as one JSON file
// each. A database would take the same steps. Applying a record twice is harmless.
type index struct{ dir string }

// A row is the members of a post's data.
type row map[string]json.RawMessage

// apply takes a stream's records, in order.
func (ix index) apply(record schema.Record) error {
	switch r := record.(type) {
	case *schema.Post:
		return ix.applyForumPost(r)
	case *schema.XEvent:
		return ix.applyFeedEvent(r)
	}
	return nil
}

// applyForumPost replaces the row, because a forum's record carries the whole post.
func (ix index) applyForumPost(r *schema.Post) error {
	path := ix.path(r.Source, r.Data.PostID)
	if r.Data.Op == schema.OpDelete {
		return removeRow(path)
	}
	return writeRow(path, row{}, r.Data)
}

// applyFeedEvent adds to the row, because a feed's record may have only what changed.
func (ix index) applyFeedEvent(r *schema.XEvent) error {
	if r.Data.PostID == "" { // such as a profile change
		return nil
	}
	path := ix.path(r.Source, r.Data.PostID)
	// A feed's deletion is final, so a marker keeps a late update from bringing the row back.
	marker := path + ".deleted"
	if r.Data.Op == schema.OpDelete {
		return errors.Join(os.WriteFile(marker, nil, 0o600), removeRow(path))
	}
	if _, err := os.Stat(marker); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	old, err := readRow(path)
	if err != nil {
		return err
	}
	return writeRow(path, old, r.Data)
}

// path hashes the key, because an id is strangers' text.
func (ix index) path(source, postID string) string {
	return filepath.Join(ix.dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(source+"/"+postID))))
}

func readRow(path string) (row, error) {
	r := row{}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &r)
	return r, err
}

// writeRow stores r, with each member that data has overwritten whole.
func writeRow(path string, r row, data any) error {
	members, err := json.Marshal(data)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(members, &r); err != nil {
		return err
	}
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path) // so that a kill leaves no half of a row
}

func removeRow(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
