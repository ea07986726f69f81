package erasure

import (
	"encoding/json"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// An objectIndex learns what is in the object store from the store's own
// stream. That also shows the chunks of an upload that a crash cut short.
type objectIndex struct {
	origin ingest.Origin
	// uploads are the chunks that no object's description has claimed so far, by upload id.
	uploads map[string]*upload
	objects []object
}

type upload struct {
	chunks []ref
	input  []byte
}

// An object is one piece of rejected input, with the messages that hold it.
type object struct {
	// name is empty for an upload that never ended.
	name     string
	messages []ref
	mentions []Digest
}

// observe takes the next message of the object store's stream. An object is its
// chunks, on $O.<bucket>.C.<upload id>, and then its description, on $O.<bucket>.M.<name>.
func (x *objectIndex) observe(m stream.Message) {
	tokens := strings.Split(m.Subject, ".")
	if len(tokens) == 4 && tokens[2] == "C" {
		u := x.upload(tokens[3])
		u.chunks = append(u.chunks, refOf(m))
		u.input = append(u.input, m.Body...)
		return
	}
	var info jetstream.ObjectInfo
	if json.Unmarshal(m.Body, &info) != nil {
		return
	}
	u := x.upload(info.NUID)
	delete(x.uploads, info.NUID)
	if strings.HasPrefix(info.Name, x.origin.Name+"/") {
		x.objects = append(x.objects, object{
			name: info.Name, messages: append(u.chunks, refOf(m)), mentions: inputMentions(x.origin.Kind, u.input),
		})
	}
}

func (x *objectIndex) upload(id string) *upload {
	if x.uploads[id] == nil {
		x.uploads[id] = &upload{}
	}
	return x.uploads[id]
}

// matching returns the objects that mention something wanted, or that an
// interrupted erasure has listed.
func (x *objectIndex) matching(wanted, listed Set) []object {
	var found []object
	consider := func(o object) {
		// The last message is deleted last, so it is there for as long as any is.
		if wanted.hasAny(o.mentions) || listed[o.messages[len(o.messages)-1].digest] {
			found = append(found, o)
		}
	}
	for _, o := range x.objects {
		consider(o)
	}
	for _, u := range x.uploads {
		consider(object{messages: u.chunks, mentions: inputMentions(x.origin.Kind, u.input)})
	}
	return found
}
