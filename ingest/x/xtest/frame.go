package xtest

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

var accounts = [...]struct{ id, handle, name string }{
	{"44196397", "harbour_news", "Harbour News"},
	{"783214", "night_trains", "Night Trains"},
	{"1349149096909668363", "weather_desk", "Weather Desk"},
	{"9007199254740993", "open_orchard", "Open Orchard"},
}

const (
	firstPostID = 1893456789012345678
	// Accounts beyond those above have ids from here, and share their names.
	firstAccountID = 5_000_000_000
	oddSuffix      = "+/ &=%"
	// Frames asked to be smaller than this have no accounts.
	smallFrame = 300
	media      = `{"type":"photo","url":"https://pbs.example.com/media/GkX4aQ9WcAA7.jpg","width":1200,"height":675}`
)

// makeTexts returns texts that are ready to go between JSON quotes.
func makeTexts(rng *rand.Rand, opts Options) []string {
	words := strings.Fields(`the a new today release ferry harbour rain timetable opens closes north line
		apples report \"live\" update early late #news @night_trains from with after before`)
	if opts.NonASCII {
		words = strings.Fields(`été déjà größer новости сегодня 新しい 天気 发布 مرحبا 🚆 🌧️ 🍎 \u00e9t\u00e9 \ud83d\ude00`)
	}
	size := 100
	if opts.FrameSize > 0 {
		size = min(opts.FrameSize/6, 280)
	}
	texts := make([]string, 251)
	for i := range texts {
		for len(texts[i]) < size {
			texts[i] += words[rng.IntN(len(words))] + " "
		}
		texts[i] = strings.TrimSpace(texts[i])
	}
	return texts
}

func (f *Feed) appendSID(b []byte, e *entry) []byte {
	if !f.opts.CounterSIDs {
		b = append(strconv.AppendInt(b, e.at/1e6, 10), '-')
	}
	b = strconv.AppendUint(b, uint64(e.seq), 10)
	if f.opts.OddSIDs {
		b = append(b, oddSuffix...)
	}
	return b
}

// find returns the index of the entry with this sid. For an unknown sid, it is
// the index before the oldest entry that the provider has.
func (f *Feed) find(sid string) int {
	count := strings.TrimSuffix(sid[strings.IndexByte(sid, '-')+1:], oddSuffix)
	seq, err := strconv.Atoi(count)
	i := f.wiped + seq
	if err != nil || i < f.wiped || i >= len(f.log) || string(f.appendSID(nil, &f.log[i])) != sid {
		return f.wiped - 1
	}
	return i
}

// controlFrame makes a hello or a heartbeat.
func (f *Feed) controlFrame(typ string) []byte {
	b := add(nil, `{"type":"`, typ)
	if log := f.entries(); f.opts.ControlSIDs && len(log) > 0 {
		f.count(&f.stats.ControlSIDs)
		b = f.appendSID(add(b, `","sid":"`), &log[len(log)-1])
	}
	return add(b, `"}`)
}

func (f *Feed) appendFrame(b []byte, e *entry) []byte {
	start, small := len(b), f.opts.FrameSize > 0 && f.opts.FrameSize < smallFrame
	b = strconv.AppendUint(add(b, `{"id":"ev`), uint64(e.id), 10)
	b = f.appendSID(add(b, `","sid":"`), e)
	b = add(b, `","op":"`, e.op(), `","type":"`, kinds[e.kind], `"`)
	if !f.opts.NoTimes {
		at := time.Unix(0, e.at).Add(f.opts.ClockAhead - time.Duration(e.age)*time.Second).UTC()
		b = add(at.AppendFormat(add(b, `,"ts":"`), time.RFC3339Nano), `"`)
	}
	if e.kind <= quote {
		b = strconv.AppendBool(add(b, `,"kind_final":`), e.final)
	}
	if e.kind == match {
		b = add(b, `,"keyword":"harbour OR ferry"`)
	} else if !small {
		b = add(e.appendAccount(add(b, `,"target":`)), `}`)
	}

	b = add(b, `,"data":{`)
	switch e.kind {
	case rename:
		b = add(e.appendAccount(add(b, `"profile":`)), `}`)
	case deletion:
		b = add(strconv.AppendUint(add(b, `"id":"`), firstPostID+uint64(e.id), 10), `"`)
	case follow:
		b = add(b, `"followed":{"id":"12"}`)
	default:
		b = strconv.AppendUint(add(b, `"id":"`), firstPostID+uint64(e.id), 10)
		b = add(b, `","text":"`, f.texts[int(e.id)%len(f.texts)], `"`)
		if !small {
			b = add(e.appendAccount(add(b, `,"author":`)), `,"name":"`, accounts[int(e.account)%len(accounts)].name, `"}`)
		}
	}
	if e.update {
		b = add(b, `,"metrics":{"likes":3,"reposts":1}`)
	}
	return add(pad(b, f.opts.FrameSize-(len(b)-start)-len(`}}`)), `}}`)
}

// appendAccount leaves the object open.
func (e *entry) appendAccount(b []byte) []byte {
	account := &accounts[int(e.account)%len(accounts)]
	b = add(b, `{"id":"`)
	if int(e.account) < len(accounts) {
		b = add(b, account.id)
	} else {
		b = strconv.AppendUint(b, firstAccountID+uint64(e.account), 10)
	}
	b = add(b, `","screen_name":"`, account.handle)
	if e.renames > 0 {
		b = strconv.AppendUint(b, uint64(e.renames), 10)
	}
	return add(b, `"`)
}

// pad adds n bytes of media, which cost a parser what real ones do.
func pad(b []byte, n int) []byte {
	const open, end = `,"media":[`, `"]`
	if n -= len(open) + len(`"`) + len(end); n < 0 {
		return b
	}
	b = add(b, open)
	for ; n > len(media); n -= len(media) + 1 {
		b = add(b, media, ",")
	}
	return add(b, `"`, letters[:n], end)
}

var letters = strings.Repeat("a", 64<<10)

func add(b []byte, parts ...string) []byte {
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}
