package conn

import "github.com/feedgate/feedgate/schema"

// Names gives the subjects, streams and buckets of one deployment.
type Names struct {
	// Prefix goes before each name. It may be empty.
	Prefix string
	// Keyed puts the source's name and the record's key in each record's subject.
	Keyed bool
}

// Subject puts the prefix before a subject.
func (n Names) Subject(subject string) string { return n.prefixed(".", subject) }

// RecordSubject is where a source stores a record of this type and key.
func (n Names) RecordSubject(recordType, source, key string) string {
	if n.Keyed {
		return n.Subject(schema.KeyedSubject(recordType, source, key))
	}
	return n.Subject(recordType)
}

// Stream is the stream for the records of one kind of source.
func (n Names) Stream(kind schema.Kind) string { return n.prefixed("_", kind.Stream()) }

// CursorBucket is the KV bucket for checkpoints.
func (n Names) CursorBucket() string { return n.prefixed("_", "feedgate_cursors") }

// LeaseBucket is the KV bucket for leases.
func (n Names) LeaseBucket() string { return n.prefixed("_", "feedgate_leases") }

// RejectedBucket is the object store for rejected input that does not fit in a record.
func (n Names) RejectedBucket() string { return n.prefixed("_", "feedgate_rejected") }

func (n Names) prefixed(separator, name string) string {
	if n.Prefix == "" {
		return name
	}
	return n.Prefix + separator + name
}
