package discoursetest

import (
	"math/rand/v2"
	"strconv"
	"strings"
)

var (
	words = strings.Fields(`the a we it to after before when with without upgrade plugin theme backup search category
		topic setting error log server email works fails returns shows needs tried restart cache import docs thanks`)
	titles = []string{
		"Search is slow after the upgrade", "How do I move a category", "Backups to object storage",
		"Theme preview shows old colours", "Release notes", "Email replies are not arriving", "Welcome",
	}
)

// corpus is the text that posts are cut from. It needs no JSON escapes.
func corpus(r *rand.Rand) string {
	var b strings.Builder
	for b.Len() < 16<<10 {
		b.WriteString(words[r.IntN(len(words))] + " ")
	}
	return b.String()
}

// raw cuts a post's text from the corpus. It ends in a mark that no other text has.
func (f *Forum) raw(r row) string {
	switch r.state {
	case DeletedByAuthor:
		return Placeholder
	case SmallAction:
		return ""
	}
	size := 60 + int(r.text>>16)%500
	if f.opts.Terse {
		size = 20
	} else if r.text%16 == 0 {
		size *= 6
	}
	text := f.corpus[int(r.text)%(len(f.corpus)-4<<10):]
	text = text[strings.IndexByte(text, ' ')+1:][:size]
	if r.mention.id != 0 {
		text += " @" + r.mention.username()
	}
	if r.upload {
		text += " ![picture](upload://" + uploadName(r) + ")"
	}
	return text + " #" + strconv.FormatUint(uint64(r.text), 36)
}

func uploadName(r row) string { return strconv.FormatInt(r.id, 36) + ".png" }

func slugOf(title string) string { return strings.ToLower(strings.ReplaceAll(title, " ", "-")) }
