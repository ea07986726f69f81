package conn

import "github.com/feedgate/feedgate/schema"

// Names gives the subjects, streams and buckets of one deployment.
type Names struct {
	// Prefix goes before each name. It may be empty.
	Prefix string
}

// Subject puts the prefix before a subject.
func (n Names) Subject(subject string) string { return n.prefixed(".", subject) }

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
