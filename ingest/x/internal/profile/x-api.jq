# X's own API names users, media and other posts by id, and lists them once, in `includes`.

# A deletion wraps each user in `data`.
def account($id; $includes):
  first($includes.users[]? | .data // . | select(.id == $id) | {id, screen_name: .username, name}) // {id: $id};

def attachment:
  if .type == "photo" then {type: "image", url}
  else {
    type: (if .type == "animated_gif" then "gif" else .type end),
    url: (.variants // [] | max_by(.bit_rate).url),
    thumbnail: .preview_image_url
  } end;

def reference($includes):
  .id as $id
  | (first($includes.tweets[]? | select(.id == $id)) // null) as $post
  | {
    kind: {quoted: "quote", replied_to: "reply", retweeted: "repost"}[.type],
    post_id: $id,
    author: ($post.author_id | if . then account(.; $includes) end),
    text: ($post.note_tweet.text // $post.text)
  };

# `text` is cut at 280 characters, and `note_tweet` then has all of it.
def post($includes): {
  id,
  text: (.note_tweet.text // .text),
  author: account(.author_id; $includes),
  media: (.attachments.media_keys | if . then [.[] as $key | $includes.media[]? | select(.media_key == $key) | attachment] end),
  refs: (.referenced_tweets | if . then map(reference($includes)) end),
  counts: (.public_metrics | if . then
    {likes: .like_count, reposts: .retweet_count, replies: .reply_count, quotes: .quote_count, views: .impression_count}
  end)
};

# A line without `data` is an `errors` array, or one error by itself, or unknown.
def other: if .title and .detail then {error: .} end;

