package stream

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/internal/conn"
)

// Any replica may answer a direct get, and only the leader answers MSG.GET.
func TestSingleReadsGoToTheLeader(t *testing.T) {
	t.Parallel()
	js := natstest.Start(t).JS
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "b"})) // buckets allow direct gets
	bucket, err := OpenBucket(t.Context(), &conn.Conn{NATS: js.Conn(), JS: js}, "b")
	must(bucket, err)
	must(bucket.KV.PutString(t.Context(), "key", "value"))

	direct := make(chan *nats.Msg, 10)
	leader := make(chan *nats.Msg, 10)
	must(js.Conn().ChanSubscribe("$JS.API.DIRECT.GET.>", direct))
	must(js.Conn().ChanSubscribe("$JS.API.STREAM.MSG.GET.>", leader))
	must(bucket.Stream.At(t.Context(), 1))
	must(bucket.Stream.AtOrAfter(t.Context(), 1))
	value, _, err := bucket.Read(t.Context(), "key")
	must(value, err)
	must(nil, js.Conn().Flush())

	if len(direct) != 0 || len(leader) != 3 || string(value) != "value" {
		t.Errorf("%d reads went to any replica and %d to the leader, and the value is %q", len(direct), len(leader), value)
	}
}
