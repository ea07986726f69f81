package inspect

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Storage is the file storage that the streams and buckets share, in bytes.
type Storage struct {
	Used int64 `json:"used"`
	// Limit is zero if none is known. A server does not tell its clients its
	// own limit, only their account's.
	Limit int64 `json:"limit"`
}

// Storage returns the embedded server's storage if this process runs it, and otherwise the account's.
func (in *Inspector) Storage(ctx context.Context) (Storage, error) {
	if server := in.opts.Embedded; server != nil {
		used, limit, err := server.Storage()
		if err == nil {
			return Storage{Used: used, Limit: limit}, nil
		}
	}
	c, err := in.opts.Dialer.Conn()
	if err != nil {
		return Storage{}, err
	}
	account, err := c.JS.AccountInfo(ctx)
	if err != nil {
		return Storage{}, c.Explain("reach JetStream", err)
	}
	return accountStorage(account, max(in.opts.Settings.Replicas, 1)), nil
}

// accountStorage picks the limit that applies to streams with this many replicas.
func accountStorage(account *jetstream.AccountInfo, replicas int) Storage {
	// A hosted account can have a tier for each number of replicas. A tier's
	// limit is for one copy, and its use counts them all.
	if tier, ok := account.Tiers[fmt.Sprint("R", replicas)]; ok {
		return Storage{Used: int64(tier.Store), Limit: max(tier.Limits.MaxStore, 0) * int64(replicas)}
	}
	return Storage{Used: int64(account.Store), Limit: max(account.Limits.MaxStore, 0)}
}
