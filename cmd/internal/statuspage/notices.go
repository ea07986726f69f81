package statuspage

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/schema"
)

// noticeWindow is how far back gaps and rejections are shown, to the hour.
const noticeWindow = 24 * time.Hour

// A noticeGroup is one source's gaps, or its rejections, that have one reason.
type noticeGroup struct {
	Source string
	Gap    bool
	Reason string
}

// A noticeCount sums up a group's records.
type noticeCount struct {
	Group noticeGroup
	Count uint64
	// Last is when the newest was stored. After and Before are its positions, if it is a gap.
	Last          time.Time
	After, Before string
}

// plus adds a later count of the same group.
func (c noticeCount) plus(later noticeCount) noticeCount {
	later.Count += c.Count
	return later
}

// A noticeCounter counts the streams' gaps and rejections. It reads each record
// once, however often the page is rendered.
type noticeCounter struct {
	// readThrough has the newest message that was counted of each record type, without its body.
	readThrough map[string]inspect.Message
	// byHour lets old records leave the counts.
	byHour map[time.Time]map[noticeGroup]noticeCount
}

func newNoticeCounter() *noticeCounter {
	return &noticeCounter{readThrough: map[string]inspect.Message{}, byHour: map[time.Time]map[noticeGroup]noticeCount{}}
}

// update counts the new records. After an error, it keeps what it has counted.
func (n *noticeCounter) update(ctx context.Context, broker *publish.Broker, now time.Time) error {
	oldest := now.Add(-noticeWindow)
	n.forget(oldest)
	var gaps, rejections []string
	for _, kind := range schema.Kinds() {
		gaps = append(gaps, kind.GapType())
		rejections = append(rejections, kind.RejectedType())
	}
	// Gaps come first, so that a flood of rejections cannot hide one.
	for _, recordType := range slices.Concat(gaps, rejections) {
		query := inspect.Query{Subject: recordType, Since: oldest}
		if last := n.readThrough[recordType].Stored; last.After(oldest) {
			query.Since = last
		}
		err := broker.Inspect().Read(ctx, query, func(m inspect.Message) error {
			n.add(recordType, slices.Contains(gaps, recordType), m)
			return nil
		})
		if err != nil && !errors.Is(err, inspect.ErrNoStream) {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

// add counts a message, unless it has been counted: a query by time repeats the
// messages that were stored at that very time.
func (n *noticeCounter) add(recordType string, isGap bool, m inspect.Message) {
	if last := n.readThrough[recordType]; !m.Stored.After(last.Stored) && m.Sequence <= last.Sequence {
		return
	}
	n.readThrough[recordType] = inspect.Message{Stored: m.Stored, Sequence: m.Sequence}

	// A rejection's detail and bytes may quote a post, so they are not even decoded.
	var record struct {
		Source string `json:"source"`
		Data   struct {
			Reason string `json:"reason"`
			After  string `json:"after"`
			Before string `json:"before"`
		} `json:"data"`
	}
	if json.Unmarshal(m.Body, &record) != nil || record.Source == "" {
		return // not a feedgate record
	}
	hour := m.Stored.UTC().Truncate(time.Hour)
	if n.byHour[hour] == nil {
		n.byHour[hour] = map[noticeGroup]noticeCount{}
	}
	group := noticeGroup{Source: path.Base(record.Source), Gap: isGap, Reason: record.Data.Reason}
	one := noticeCount{Group: group, Count: 1, Last: m.Stored, After: record.Data.After, Before: record.Data.Before}
	n.byHour[hour][group] = n.byHour[hour][group].plus(one)
}

// forget drops the hours that ended before oldest.
func (n *noticeCounter) forget(oldest time.Time) {
	for hour := range n.byHour {
		if hour.Add(time.Hour).Before(oldest) {
			delete(n.byHour, hour)
		}
	}
}

// newestFirst returns a count for each group: the gaps, and then the rejections.
func (n *noticeCounter) newestFirst() []noticeCount {
	totals := map[noticeGroup]noticeCount{}
	for _, hour := range slices.SortedFunc(maps.Keys(n.byHour), time.Time.Compare) {
		for group, count := range n.byHour[hour] {
			totals[group] = totals[group].plus(count)
		}
	}
	return slices.SortedFunc(maps.Values(totals), func(a, b noticeCount) int {
		switch {
		case a.Group.Gap == b.Group.Gap:
			return b.Last.Compare(a.Last)
		case a.Group.Gap:
			return -1
		}
		return 1
	})
}
