package publish

import "github.com/feedgate/feedgate/schema"

// The buckets, before any prefix.
const (
	cursorBucket   = "feedgate_cursors"
	leaseBucket    = "feedgate_leases"
	rejectedBucket = "feedgate_rejected"
)

// subject puts the deployment's prefix before a subject.
func (c Config) subject(s string) string {
	if c.Prefix == "" {
		return s
	}
	return c.Prefix + "." + s
}

// name puts the deployment's prefix before a stream's or a bucket's name.
func (c Config) name(s string) string {
	if c.Prefix == "" {
		return s
	}
	return c.Prefix + "_" + s
}

func (c Config) streamName(kind schema.Kind) string { return c.name(kind.Stream()) }
