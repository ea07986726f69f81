package discoursetest

import (
	"fmt"
	"maps"
	"slices"
)

// backlog is how many messages a channel keeps.
const backlog = 100

// bus follows the message_bus gem.
type bus struct {
	channels map[string]*channel
	polls    map[*heldPoll]bool
	sent     int
}

type channel struct {
	lastID   int
	messages []message
}

type message struct {
	id       int
	json     string
	audience audience
}

// A heldPoll is a request that waits for messages.
type heldPoll struct {
	reader    reader
	positions map[string]int
	// waiting has been published and not yet written. Wake says that it grew.
	waiting []string
	wake    chan struct{}
}

// publish hands a message to the polls that may have it. The others learn
// nothing until their next poll.
func (b *bus) publish(name, data string, to audience) {
	c := b.channels[name]
	if c == nil {
		c = new(channel)
		b.channels[name] = c
	}
	b.sent++
	c.lastID++
	text := fmt.Sprintf(`{"global_id":%d,"message_id":%d,"channel":"%s","data":%s}`, b.sent, c.lastID, name, data)
	kept := c.messages[max(len(c.messages)-backlog+1, 0):]
	c.messages = slices.Concat(kept, []message{{c.lastID, text, to}})
	for p := range b.polls {
		if _, subscribed := p.positions[name]; !subscribed || !to.includes(p.reader) {
			continue
		}
		p.waiting = append(p.waiting, text)
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// since returns the messages after positions that a reader may see. A status
// message follows for each channel that was at -1, ahead of the bus, or had a
// message withheld. A position of -(n+1) asks for the last n messages.
func (b *bus) since(positions map[string]int, who reader) (messages []string) {
	status := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		var c channel
		if known := b.channels[name]; known != nil {
			c = *known
		}
		position := positions[name]
		if position == -1 || position > c.lastID {
			status[name] = c.lastID
			continue
		}
		if position < 0 {
			position += c.lastID + 1
		}
		for _, m := range c.messages {
			switch {
			case m.id <= position:
			case m.audience.includes(who):
				messages = append(messages, m.json)
			default:
				status[name] = c.lastID
			}
		}
	}
	if len(status) > 0 {
		messages = append(messages, fmt.Sprintf(`{"global_id":-1,"message_id":-1,"channel":"/__status","data":%s}`, marshal(status)))
	}
	return messages
}

// ExpireChannels empties the bus, as seven idle days do. Message ids start again at 1.
func (f *Forum) ExpireChannels() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.bus.channels)
}
