package decode

import (
	"time"

	"github.com/feedgate/feedgate/schema"
)

// Stored is the part of a stored record that recovery needs.
type Stored struct {
	ID, Type, Subject string
	Op                schema.Op
	Position          string
	Time, ReceivedAt  time.Time
	// Gap is set for a gap record, without its Before.
	Gap schema.GapData
}

// A StoredReader reads stored records in one pass each, as recovery may read
// millions. It is not safe for concurrent use.
type StoredReader struct{ picker *picker }

// The indexes of a StoredReader's paths.
const (
	storedID = iota
	storedType
	storedSubject
	storedTime
	storedOp
	storedPosition
	storedReceivedAt
	storedReason
	storedAfter
)

// NewStoredReader returns a reader.
func NewStoredReader() *StoredReader {
	return &StoredReader{picker: newPicker([]string{
		storedID: "id", storedType: "type", storedSubject: "subject", storedTime: "time",
		storedOp: "data.op", storedPosition: "data.position", storedReceivedAt: "data.received_at",
		storedReason: "data.reason", storedAfter: "data.after",
	})}
}

// Read parses one record. The result does not point into body.
func (r *StoredReader) Read(body []byte) (Stored, error) {
	if err := r.picker.pick(body); err != nil {
		return Stored{}, err
	}
	get := func(i int) string { return text(r.picker.values[i]) }
	return Stored{
		ID: get(storedID), Type: get(storedType), Subject: get(storedSubject),
		Op: schema.Op(get(storedOp)), Position: get(storedPosition),
		Time: parseTime(get(storedTime)), ReceivedAt: parseTime(get(storedReceivedAt)),
		Gap: schema.GapData{Reason: schema.GapReason(get(storedReason)), After: get(storedAfter)},
	}, nil
}
