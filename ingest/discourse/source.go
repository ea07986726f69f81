// Package discourse reads a Discourse forum.
package discourse

import (
	"context"
	"errors"

	"github.com/feedgate/feedgate/ingest"
)

// A Source reads one forum.
type Source struct{}

// New returns the source that c describes.
func New(c Config, _ *ingest.Monitor) (*Source, error) { return &Source{}, c.Validate() }

// Run implements [ingest.Source].
func (s *Source) Run(context.Context, ingest.Log) error { return errors.ErrUnsupported }

// Seek implements [ingest.Source].
func (s *Source) Seek(ingest.Log, string) error { return errors.ErrUnsupported }

// Diagnose implements [ingest.Source].
func (s *Source) Diagnose(context.Context) []ingest.Finding { return nil }
