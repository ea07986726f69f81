package recovery

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/singleflight"

	"github.com/feedgate/feedgate/publish/internal/stream"
)

// An Index finds the records of sources in one stream. Sources that start
// together share one pass over the headers. The zero value is ready to use.
type Index struct{ pass singleflight.Group }

// firstRecords has the first sequence of each source, up to the sequence end.
type firstRecords struct {
	bySource map[string]uint64
	end      uint64
}

// beforeFirstRecord returns a sequence up to which the stream has no record of the source.
func (x *Index) beforeFirstRecord(ctx context.Context, s *stream.Stream, source string) (uint64, error) {
	shared, err, _ := x.pass.Do("", func() (any, error) {
		found := firstRecords{bySource: map[string]uint64{}, end: s.Info().State.LastSeq}
		return found, s.Scan(ctx, stream.Range{First: 1, Last: found.end, HeadersOnly: true}, func(m stream.Message) error {
			cut := strings.LastIndexByte(m.ID, '/')
			if cut > 0 && m.ID[0] == '/' && found.bySource[m.ID[:cut]] == 0 {
				found.bySource[m.ID[:cut]] = m.Sequence
			}
			return nil
		})
	})
	if err != nil {
		return 0, fmt.Errorf("look for the source's records in stream %s: %w", s.Name(), err)
	}
	found := shared.(firstRecords)
	if first := found.bySource[source]; first != 0 {
		return first - 1, nil
	}
	return found.end, nil
}
