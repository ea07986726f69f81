# tweetstream.io/docs/websocket-quickstart
url: wss://ws.tweetstream.io/ws
subprotocols: [tweetstream.v1, "tweetstream.auth.token.{token}"]
cursor_param: none
# A bad key, a lapsed plan, and too many sockets.
refusal_codes: [4001, 4003, 4029]
backoff:
  network: {first: 1s, max: 30s}
  http: {first: 1s, max: 30s}
jq: |
  def account: if . then {id, screen_name: .handle, name} end;

  def reference: {kind: (if .type == "retweet" then "repost" else .type end), post_id: .tweetId, author: (.author | account), text};

  # A post comes as `content`. Then `update` has only what changed, and `meta` what was detected in it.
  if .t == "tweet" then
    (.d.tweetId // .id) as $id
    | (.d.author | account) as $author
    | (if .op == "content" then "create" else .op end) as $op
    | {
      id: $id, type: ("tweet." + $op), op: $op, ts: (.d.createdAt // .ts), target: $author,
      data: {id: $id, text: .d.text, author: $author, media: .d.media, refs: (.d.ref | if . then [reference] end)}
    }
  elif .t == "account" then
    {
      id: (.d.eventId // .id), type: ({profile_update: "profile.update"}[.op] // "account." + .op),
      ts: (.d.observedAt // .ts), target: (.d.actor | account)
    }
  elif .t == "control" then empty
  end
