package bus

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// maxReply is how much one poll may deliver.
const maxReply = 32 << 20

var errNotBus = errors.New("the reply is not from a message bus")

type message struct {
	ID      int64          `json:"message_id"`
	Channel string         `json:"channel"`
	Data    jsontext.Value `json:"data"`
}

// readChunks calls each for every array of messages in a reply, as soon as it
// has arrived. A reply that is not chunked is one array.
func readChunks(reply io.Reader, each func([]message)) error {
	source := &separatorBlanker{reply: io.LimitReader(reply, maxReply)}
	dec := jsontext.NewDecoder(source, rawjson.Lenient)
	for chunks := 0; ; chunks++ {
		var messages []message
		array, err := dec.ReadValue()
		if err == nil {
			// Not from dec, which would then keep a 4 kB cache of strings for as long as the poll is held.
			err = json.Unmarshal(array, &messages, rawjson.Lenient)
		}
		switch {
		case err == nil:
			each(messages)
		case source.err != nil && !errors.Is(source.err, io.EOF):
			return fmt.Errorf("the reply broke off: %w", source.err)
		case errors.Is(err, io.EOF) && chunks > 0:
			return nil
		default:
			return errNotBus
		}
	}
}

// separatorBlanker turns the bar that the bus puts on a line between arrays into
// a space. JSON strings hold no line breaks, so no other bar starts a line.
type separatorBlanker struct {
	reply    io.Reader
	previous byte
	err      error
}

func (s *separatorBlanker) Read(p []byte) (int, error) {
	n, err := s.reply.Read(p)
	for i, b := range p[:n] {
		if b == '|' && s.previous == '\n' {
			p[i] = ' '
		}
		s.previous = b
	}
	s.err = err
	return n, err
}
