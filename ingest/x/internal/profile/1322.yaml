# 1322.io/docs. An Ultimate key needs the url wss://ws.ultimate.1322.io/ws/ultimate.
url: wss://ws.normal.1322.io/ws/normal
token_query: token
cursor_param: none
backoff:
  network: {first: 1s, max: 30s}
  http: {first: 1s, max: 30s}
jq: |
  def account: {id, screen_name: .handle, name: (.profile.name // .name)};

  # An empty list in a later stage says nothing, and must not erase an earlier stage's.
  def unless_empty: if . == [] then null end;

  def attachments:
    .thumbnails as $thumbnails
    | [
      (.images[]? | {type: "image", url: .}),
      (.videos // [] | range(length) as $i | {type: "video", url: .[$i], thumbnail: $thumbnails[$i]})
    ];

  # `subtweet` is the whole of the post that is referred to, once a stage has it.
  def reference($kind; $subtweet):
    if . == null then empty
    elif .id == $subtweet.id then {kind: $kind, post_id: .id, author: ($subtweet.author | account), text: $subtweet.body.text}
    else {kind: $kind, post_id: .id, author: {screen_name: .handle}}
    end;

  def post:
    .subtweet as $subtweet
    | {
      id, text: .body.text, author: (.author | account),
      media: (.media | attachments | unless_empty),
      refs: ([
        (.quoted | reference("quote"; $subtweet)),
        (.reply | reference("reply"; $subtweet)),
        (select(.type == "RETWEET") | $subtweet | reference("repost"; $subtweet))
      ] | unless_empty),
      counts: (.metrics | if . then {likes, reposts: .retweets, replies, quotes, views: .advanced.views} end)
    };

  # A post comes in up to four stages, each richer than the last. Any of them may be missing.
  if .tweet then
    (.tweet | post) as $post
    | (if .type == "tweet.mini.update" then "create" elif .type == "tweet.deleted" then "delete" else "update" end) as $op
    | {id: $post.id, type: ("tweet." + $op), op: $op, ts: (.deleted_at // .tweet.created_at), target: $post.author, data: $post}
  elif .user then {id, type, target: (.user | account)}
  end
