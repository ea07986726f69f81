package ingest

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"time"

	"github.com/feedgate/feedgate/schema"
)

// A Record is one encoded message for the stream.
type Record struct {
	// Type and ID repeat the attributes in Body.
	Type, ID string
	Body     []byte
	// Key is the id by which a consumer can filter under keyed subjects: a feed's
	// target, or a forum's category. It is empty if the record has none.
	Key string
	// PostID and AuthorID repeat the record's data, so that the Log can leave out
	// what was erased. Either may be empty.
	PostID, AuthorID string
	// Repost is erased with the post that it names, because it has no words of its own.
	Repost Repost
	// Time is when a live event happened, to measure delay. It is zero when
	// unknown, and for history.
	Time time.Time
	// Reason is set on gaps and rejections, to count them.
	Reason string
	// Attachment, if any, is stored before the record that names it.
	Attachment *Attachment
}

// An Attachment is rejected input that is too large for a message.
type Attachment struct {
	Name  string
	Bytes []byte
}

// An Origin names a source.
type Origin struct {
	Kind schema.Kind
	Name string
}

// String is the source attribute of the origin's records.
func (o Origin) String() string { return o.Kind.Source(o.Name) }

// Gap makes a gap record. The id must be new for each gap.
func (o Origin) Gap(id string, data schema.GapData) Record {
	r := schema.Gap{Envelope: o.notice(o.Kind.GapType(), id), Data: data}
	return Record{Type: r.Type, ID: id, Body: r.AppendJSON(nil), Reason: string(data.Reason)}
}

// Rejected makes a rejected record for the input in data.Bytes, which moves to
// an attachment if it does not fit. Set data.Size when the input was cut short.
func (o Origin) Rejected(id string, data schema.RejectedData, limits Limits) Record {
	input := data.Bytes
	data.Size = max(data.Size, int64(len(input)))
	data.Truncated = data.Size > int64(len(input))
	data.Bytes = nil
	r := schema.Rejected{Envelope: o.notice(o.Kind.RejectedType(), id), Data: data}
	record := Record{Type: r.Type, ID: id, Reason: string(data.Reason)}

	if len(r.AppendJSON(nil))+len(`,"bytes":""`)+base64.StdEncoding.EncodedLen(len(input)) <= limits.MaxRecord {
		r.Data.Bytes = input
	} else {
		sum := sha256.Sum256(input)
		r.Data.Bucket, r.Data.Object = limits.Bucket, o.Name+"/"+hex.EncodeToString(sum[:16])
		record.Attachment = &Attachment{Name: r.Data.Object, Bytes: input}
	}
	record.Body = r.AppendJSON(nil)
	return record
}

func (o Origin) notice(typ, id string) schema.Envelope {
	return schema.Envelope{Source: o.String(), ID: id, Type: typ, Time: time.Now().Truncate(time.Millisecond)}
}
