// Package content prepares the parts of a forum post that need more than
// copying: the addresses of its uploads, and its JSON without what depends on the reader.
package content

import (
	"bytes"
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/feedgate/feedgate/schema"
)

// maxMedia is the most uploads that a record lists.
const maxMedia = 100

// uploadMarks are what the HTML of any upload holds. None needs an escape in JSON.
var uploadMarks = [][]byte{[]byte("uploads"), []byte("data-base62-sha1"), []byte("attachment"), []byte("original"), []byte("optimized")}

// MayHaveMedia is a quick test of a post's cooked HTML, quoted as JSON or not.
// Most posts have no upload, and fail it.
func MayHaveMedia(cooked []byte) bool {
	for _, mark := range uploadMarks {
		if bytes.Contains(cooked, mark) {
			return true
		}
	}
	return false
}

// Media returns the uploads in a post's cooked HTML, in order and each once, with
// addresses made absolute against the forum's. The raw text has only upload://
// links. Emoji, avatars, and whatever is in a quote or a link preview are left out.
func Media(cooked []byte, forum *url.URL) []schema.Media {
	if !MayHaveMedia(cooked) {
		return nil
	}
	c := collector{forum: forum, seen: map[string]bool{}}
	tokens := html.NewTokenizer(bytes.NewReader(cooked))
	for len(c.media) < maxMedia {
		switch tokens.Next() {
		case html.ErrorToken:
			return c.media
		case html.StartTagToken, html.SelfClosingTagToken:
			c.open(tokens.Token())
		case html.EndTagToken:
			c.close(tokens.Token())
		}
	}
	return c.media
}

type collector struct {
	forum *url.URL
	media []schema.Media
	seen  map[string]bool

	// asides counts the open quotes and link previews.
	asides int
	// fullSize is the address in an open lightbox link, whose image is then the thumbnail.
	fullSize string
	// player is "video" or "audio" inside such an element.
	player string
}

func (c *collector) open(t html.Token) {
	if t.DataAtom == atom.Aside {
		c.asides++
	}
	if c.asides > 0 {
		return
	}
	src := attribute(t, "src")
	switch t.DataAtom {
	case atom.Img:
		switch {
		case hasClass(t, "emoji"), hasClass(t, "avatar"):
		case c.fullSize != "":
			c.add("image", c.fullSize, src)
		case attribute(t, "data-base62-sha1") != "" || c.isUpload(src):
			c.add("image", src, "")
		}
	case atom.A:
		switch href := attribute(t, "href"); {
		case hasClass(t, "lightbox"):
			c.fullSize = href
		case hasClass(t, "attachment") || c.isUpload(href):
			c.add("file", href, "")
		}
	case atom.Video, atom.Audio:
		c.player = t.Data
		c.addUpload(c.player, src, "")
	case atom.Source:
		c.addUpload(cmp.Or(c.player, "image"), src, "")
	case atom.Div:
		c.addUpload("video", attribute(t, "data-video-src"), attribute(t, "data-thumbnail-src"))
	}
}

func (c *collector) close(t html.Token) {
	switch t.DataAtom {
	case atom.Aside:
		c.asides = max(c.asides-1, 0)
	case atom.A:
		c.fullSize = ""
	case atom.Video, atom.Audio:
		c.player = ""
	}
}

// isUpload knows the paths under which Discourse stores files: below /uploads/ on
// the forum itself, and in numbered folders such as /original/2X/ on any host.
func (c *collector) isUpload(address string) bool {
	u, err := c.forum.Parse(address)
	if err != nil || address == "" {
		return false
	}
	local := u.Host == c.forum.Host && (strings.Contains(u.Path, "/uploads/") || strings.Contains(u.Path, "/secure-uploads/"))
	return local || storedFile.MatchString(u.Path)
}

var storedFile = regexp.MustCompile(`/(original|optimized)/\d+X/`)

func (c *collector) addUpload(kind, address, thumbnail string) {
	if c.isUpload(address) {
		c.add(kind, address, thumbnail)
	}
}

func (c *collector) add(kind, address, thumbnail string) {
	m := schema.Media{Type: kind, URL: c.absolute(address), Thumbnail: c.absolute(thumbnail)}
	if m.URL != "" && !c.seen[m.URL] {
		c.seen[m.URL] = true
		c.media = append(c.media, m)
	}
}

// absolute returns nothing for an address that is not on the web, such as a data: one.
func (c *collector) absolute(address string) string {
	u, err := c.forum.Parse(address)
	if err != nil || address == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return u.String()
}

func attribute(t html.Token, name string) string {
	for _, a := range t.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

func hasClass(t html.Token, class string) bool {
	return slices.Contains(strings.Fields(attribute(t, "class")), class)
}
