package main

import (
	"context"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/ingest/x/xtest/vendors"
)

// provider compares a built-in profile with Bento doing the same mapping.
type provider struct {
	Events int `help:"Posts in a burst." default:"100000"`
}

const providerName = "twitterapi.io"

// providerBloblang is the part of that profile which the mock's frames reach.
// Each frame has one post, so Bento need not split it.
const providerBloblang = `
map account {
  root = {"id": this.id, "screen_name": this.userName | this.username, "name": this.name}
}
map attachment {
  root = if this.type == "photo" { {"type": "image", "url": this.media_url_https} } else { {
    "type": if this.type == "animated_gif" { "gif" } else { this.type },
    "url": this.video_info.variants.sort_by(v -> v.bitrate | 0).index(-1).url,
    "thumbnail": this.media_url_https
  } }
}
let post = this.tweets.index(0)
let author = $post.author.apply("account")
root = {
  "id": $post.id, "type": if this.rule_id != null { "search.match" } else { "tweet.create" }, "ts": $post.createdAt,
  "keyword": this.rule_tag, "target": $author, "original": $post,
  "data": {
    "id": $post.id, "text": $post.text, "author": $author,
    "media": $post.extendedEntities.media.map_each(m -> m.apply("attachment")),
    "refs": [
      if $post.quoted_tweet != null {
        {"kind": "quote", "post_id": $post.quoted_tweet.id, "author": $post.quoted_tweet.author.apply("account"), "text": $post.quoted_tweet.text}
      },
      if $post.retweeted_tweet != null {
        {"kind": "repost", "post_id": $post.retweeted_tweet.id, "author": $post.retweeted_tweet.author.apply("account"), "text": $post.retweeted_tweet.text}
      },
      if $post.inReplyToId != null {
        {"kind": "reply", "post_id": $post.inReplyToId, "author": {"id": $post.inReplyToUserId, "screen_name": $post.inReplyToUsername}}
      }
    ],
    "counts": {"likes": $post.likeCount, "reposts": $post.retweetCount, "replies": $post.replyCount, "quotes": $post.quoteCount, "views": $post.viewCount}
  }
}`

// A providerPost is a post and the frame in which the provider first sends it.
type providerPost struct {
	id    string
	frame []byte
}

func (c *provider) Run(ctx context.Context, b *bench) error {
	posts, err := c.makePosts()
	if err != nil {
		return err
	}
	contenders := []contender{feedgate(fmt.Sprintf("provider: %s, token: benchmark-key", providerName))}
	if b.Bento != "" {
		contenders = append(contenders, bento(false, providerBloblang), bento(true, providerBloblang))
	}
	t, err := b.repeat(func(t *table) error {
		for _, who := range contenders {
			err := b.withRig(ctx, setup{Replicas: 1, Subjects: "plain"}, func(r *rig) error { return c.burst(ctx, r, t, who, posts) })
			if err != nil {
				return fmt.Errorf("%s: %w", who.name, err)
			}
		}
		return nil
	})
	if err == nil {
		printRatios(t)
	}
	return err
}

// makePosts leaves out the mock's repeats and keep-alives, which Bento would store.
func (c *provider) makePosts() ([]providerPost, error) {
	var posts []providerPost
	for _, post := range vendors.SamplePosts(1, c.Events) {
		mock, err := vendors.New(vendors.Options{Provider: providerName})
		if err != nil {
			return nil, err
		}
		mock.Publish(post)
		posts = append(posts, providerPost{id: post.ID, frame: []byte(mock.Frames()[0])})
	}
	return posts, nil
}

// burst sends the frames through the plain simulator, which writes far faster than the mock.
func (c *provider) burst(ctx context.Context, r *rig, t *table, who contender, posts []providerPost) error {
	f := r.newFeed("provider", xtest.Options{})
	p, err := who.connect(ctx, r, f)
	if err != nil {
		return err
	}
	err = r.load(ctx, t, who.name, "X", len(posts), func() (*process, time.Duration, error) {
		cpu, _, err := p.usage()
		for _, post := range posts {
			f.PublishRaw(func(string) xtest.Raw { return xtest.Raw{Head: post.frame} })
		}
		return p, cpu, err
	})
	if err != nil {
		return err
	}
	var want []string
	for _, post := range posts {
		want = append(want, who.msgID(f, xtest.Event{ID: post.id, Op: "create"}))
	}
	return r.verify(ctx, "X", who.ordered, want)
}
