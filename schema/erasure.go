package schema

import "time"

// TypeTweetDelete is the type of the record that an erasure stores for a feed's post.
const TypeTweetDelete = "x.tweet.delete"

// ErasedPost is the record that tells subscribers to drop a forum post that was
// erased from the source with this name. The category's id may be empty.
func ErasedPost(name, postID, categoryID string, now time.Time) *Post {
	return &Post{
		Envelope: erasureEnvelope(KindDiscourse.Source(name), TypePostRemoved, postID),
		Data:     PostData{Common: erasureData(postID, now), CategoryID: categoryID},
	}
}

// ErasedTweet is the record that tells subscribers to drop a post that was
// erased from the feed with this name.
func ErasedTweet(name, postID string, now time.Time) *XEvent {
	return &XEvent{
		Envelope: erasureEnvelope(KindX.Source(name), TypeTweetDelete, postID),
		Data:     XData{Common: erasureData(postID, now)},
	}
}

// erasureEnvelope gives the same id each time, so that a repeated erasure is known as one.
func erasureEnvelope(source, typ, postID string) Envelope {
	subject := EscapeID(postID)
	return Envelope{Source: source, ID: subject + ":erase", Type: typ, Subject: subject}
}

// erasureData has no position, because an erasure has no place in the upstream's order.
func erasureData(postID string, now time.Time) Common {
	return Common{Op: OpDelete, ReceivedAt: now.Truncate(time.Millisecond), PostID: postID}
}
