# X's filtered stream: docs.x.com/x-api/posts/filtered-stream/introduction
url: https://api.x.com/2/tweets/search/stream
# Without these, a post has only its id and its text.
query:
  tweet.fields: attachments,author_id,created_at,note_tweet,public_metrics,referenced_tweets
  expansions: attachments.media_keys,author_id,referenced_tweets.id,referenced_tweets.id.author_id
  media.fields: preview_image_url,type,url,variants
cursor_param: none
# Only Enterprise accounts may ask for a backfill.
backfill: {param: backfill_minutes, max: 5m}
# X sends a blank line every 20 s.
idle_timeout: 30s
backoff:
  network: {first: 250ms, max: 16s, linear: true}
  http: {first: 5s, max: 320s}
  # X sets no ceiling here. Its rate limit starts afresh every 15 minutes.
  rate_limit: {first: 1m, max: 16m}
include: x-api.jq
jq: |
  if .data then
    .includes as $includes
    | (.data | post($includes)) as $post
    | {
      id: .data.id, type: "search.match", ts: .data.created_at, target: $post.author, data: $post,
      keyword: ([.matching_rules[]?.tag // empty] | join(","))
    }
  else other end
