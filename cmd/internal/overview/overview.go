// Package overview is what `feedgate status` and the status page both show: the
// sources of every replica and the streams, as the broker knows them.
package overview

import (
	"cmp"
	"context"
	"slices"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
)

// The states of a source that has no owner.
const (
	// NotStarted: it is in the config, and has no checkpoint.
	NotStarted status.Phase = "not started"
	// NoOwner: no gateway runs it, and it is in the config, if there is one.
	NoOwner status.Phase = "no owner"
	// Unclaimed: it has a checkpoint, and is not in the config.
	Unclaimed status.Phase = "unclaimed"
)

// A Report is the output of `feedgate status --json`.
type Report struct {
	Broker  string               `json:"broker"`
	Sources []inspect.SourceInfo `json:"sources"`
	Streams []inspect.StreamInfo `json:"streams"`
	Storage inspect.Storage      `json:"storage"`
}

// Read asks the broker for a report. See [Reconcile] for configured.
func Read(ctx context.Context, broker *publish.Broker, configured []ingest.Origin) (Report, error) {
	sources, err := broker.Inspect().Sources(ctx)
	if err != nil {
		return Report{}, err
	}
	streams, err := broker.Inspect().Streams(ctx)
	if err != nil {
		return Report{}, err
	}
	storage, err := broker.Inspect().Storage(ctx)
	if err != nil {
		return Report{}, err
	}
	return Report{
		Broker:  broker.URL(),
		Sources: Reconcile(sources, configured),
		Streams: append([]inspect.StreamInfo{}, streams...), // [] in JSON, not null
		Storage: storage,
	}, nil
}

// Reconcile adds the configured sources that the broker has never seen, and gives
// a state to those that have none. A nil configured means that there is no config.
func Reconcile(stored []inspect.SourceInfo, configured []ingest.Origin) []inspect.SourceInfo {
	unseen := map[string]ingest.Origin{}
	for _, origin := range configured {
		unseen[origin.Name] = origin
	}
	all := []inspect.SourceInfo{}
	for _, s := range stored {
		_, isConfigured := unseen[s.Name]
		switch {
		case s.Owner != "" || s.State != "":
		case isConfigured || configured == nil:
			s.State = NoOwner
		default:
			s.State = Unclaimed
		}
		delete(unseen, s.Name)
		all = append(all, s)
	}
	for _, origin := range unseen {
		all = append(all, inspect.SourceInfo{Name: origin.Name, Kind: origin.Kind, State: NotStarted})
	}
	slices.SortFunc(all, func(a, b inspect.SourceInfo) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
