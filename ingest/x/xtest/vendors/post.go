package vendors

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/feedgate/feedgate/schema"
)

// A Post is what a subscriber should end up with.
type Post struct {
	ID      string
	Author  schema.Account
	Text    string
	Created time.Time
	// Media has images first, and then videos, each with a thumbnail.
	Media []schema.Media
	// Ref is zero if the post refers to none. Of a reply, providers tell only the post's id.
	Ref   schema.Ref
	Likes int64
}

var accounts = []schema.Account{
	{ID: "31", Handle: "harbour_news", Name: "Harbour News"},
	{ID: "9007199254740993", Handle: "tide_bot", Name: `Tides "live" 🌊`},
	{ID: "33", Handle: "ferry_times", Name: "Ferry Times"},
}

// SamplePosts makes n posts from a seed, with every kind of media and reference.
func SamplePosts(seed uint64, n int) []Post {
	random := rand.New(rand.NewPCG(seed, 0))
	posts := make([]Post, n)
	for i := range posts {
		id := strconv.Itoa(1893456789012345000 + 2*i)
		p := Post{
			ID:      id,
			Author:  accounts[random.IntN(len(accounts))],
			Text:    fmt.Sprintf("High water at pier %d is \"late\"\nà 潮", i),
			Created: time.Now().UTC().Truncate(time.Second),
			Likes:   random.Int64N(1000),
		}
		files := "https://media.example.com/" + id
		if random.IntN(3) == 0 {
			p.Media = append(p.Media, schema.Media{Type: "image", URL: files + ".jpg"})
		}
		if random.IntN(3) == 0 {
			p.Media = append(p.Media, schema.Media{Type: "video", URL: files + ".mp4", Thumbnail: files + "-still.jpg"})
		}
		if random.IntN(2) == 0 {
			p.Ref = schema.Ref{Kind: schema.RefKinds()[random.IntN(3)], PostID: strconv.Itoa(1893456789012345001 + 2*i)}
		}
		if p.Ref.Kind == schema.RefQuote || p.Ref.Kind == schema.RefRepost {
			p.Ref.Author = accounts[random.IntN(len(accounts))]
			p.Ref.Text = fmt.Sprintf("Pier %d is closed", i)
		}
		posts[i] = p
	}
	return posts
}

// opening is the part of the text that an early stage has.
func (p Post) opening() string {
	runes := []rune(p.Text)
	return string(runes[:len(runes)/2])
}

// hasRefText reports whether the post that p refers to comes whole.
func (p Post) hasRefText() bool { return p.Ref.Text != "" }

// quote writes a JSON string.
func quote(s string) string {
	quoted, _ := json.Marshal(s) // a string cannot fail
	return string(quoted)
}

// list writes a JSON array of values that are JSON already.
func list(values ...string) string { return "[" + strings.Join(values, ",") + "]" }
