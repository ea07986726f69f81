package schema_test

import (
	"testing"
	"time"

	"github.com/feedgate/feedgate/schema"
	"github.com/feedgate/feedgate/schema/schematest"
)

func TestErasureRecordsHaveNoContent(t *testing.T) {
	now := time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC)
	const data = `"datacontenttype":"application/json","data":{"op":"delete","first":false,"received_at":"2027-01-02T10:00:00Z","post_id":"3"`
	for want, record := range map[string]schema.Record{
		`{"specversion":"1.0","source":"/discourse/meta","id":"3:erase","type":"discourse.post.removed","subject":"3",` +
			data + `,"category_id":"7","backfill":false}}`: schema.ErasedPost("meta", "3", "7", now),
		`{"specversion":"1.0","source":"/x/main","id":"3:erase","type":"x.tweet.delete","subject":"3",` +
			data + `}}`: schema.ErasedTweet("main", "3", now),
	} {
		body := record.AppendJSON(nil)
		if err := schematest.Validate(body); err != nil || string(body) != want {
			t.Errorf("got %s, %v\nwant %s", body, err, want)
		}
	}
}
