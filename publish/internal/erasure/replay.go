package erasure

import (
	"bytes"
	"encoding/json/v2"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/rawjson"
)

// Watch returns state, made to add to the list each post whose notice a recovery
// applies. The last owner may have died between storing a notice and saving the list.
func (l *List) Watch(origin ingest.Origin, state ingest.State) ingest.State {
	if len(l.Erased) == 0 { // nothing was erased, or a person has lifted it all
		return state
	}
	return noticeWatcher{State: state, list: l, origin: origin}
}

type noticeWatcher struct {
	ingest.State
	list   *List
	origin ingest.Origin
}

func (w noticeWatcher) Apply(body []byte) error {
	if postID := noticedPost(w.origin, body); postID != "" {
		w.list.Add([]Digest{postDigest(postID)})
	}
	return w.State.Apply(body)
}

// noticedPost returns the id of the post that a record is the notice for, if any.
func noticedPost(origin ingest.Origin, body []byte) string {
	if !bytes.Contains(body, []byte(`:erase"`)) { // this spares most records the parsing
		return ""
	}
	var record struct {
		ID   string `json:"id"`
		Data struct {
			PostID string `json:"post_id"`
		} `json:"data"`
	}
	err := json.Unmarshal(body, &record, rawjson.Lenient)
	if err != nil || record.ID != (Notice{PostID: record.Data.PostID}).Record(origin, time.Time{}).ID {
		return ""
	}
	return record.Data.PostID
}
