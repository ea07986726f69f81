# twitterapi.io/blog/using-websocket-for-real-time-twitter-data
url: wss://ws.twitterapi.io/twitter/tweet/websocket
token_header: x-api-key
cursor_param: none
# A key has one socket. The provider takes 90 s to free it, and until then closes a new one with code 1008.
min_redial: 90s
jq: |
  def account: {id, screen_name: (.userName // .username), name};

  # The fast lane gives bare addresses.
  def fast_attachment:
    if type == "string" then {type: (if contains(".mp4") or contains(".m3u8") then "video" else "image" end), url: .} end;

  def attachment:
    if .type == "photo" then {type: "image", url: .media_url_https}
    else {
      type: (if .type == "animated_gif" then "gif" else .type end),
      url: (.video_info.variants // [] | max_by(.bitrate).url),
      thumbnail: .media_url_https
    } end;

  def reference($kind): objects | {kind: $kind, post_id: .id, author: (.author | account), text};

  def fast_event:
    {id: .user_id, screen_name, name: .display_name} as $author
    | {
      id, type: "tweet.create", ts: .created_ms, target: $author,
      data: {id, text, author: $author, media: (.media | if . then map(fast_attachment) end)}
    };

  def event($frame):
    (.author | account) as $author
    | {
      id, type: (if $frame.rule_id then "search.match" else "tweet.create" end), ts: .createdAt,
      keyword: $frame.rule_tag, target: $author, original: .,
      data: {
        id, text, author: $author,
        media: (.extendedEntities.media | if . then map(attachment) end),
        refs: ([
          (.quoted_tweet | reference("quote")),
          (.retweeted_tweet | reference("repost")),
          (select(.inReplyToId // "" | . != "")
            | {kind: "reply", post_id: .inReplyToId, author: {id: .inReplyToUserId, screen_name: .inReplyToUsername}})
        ] | if . == [] then null end),
        counts: {likes: .likeCount, reposts: .retweetCount, replies: .replyCount, quotes: .quoteCount, views: .viewCount}
      }
    };

  . as $frame
  | if .tweets then .tweets[] | event($frame)
    elif .tweet.author then .tweet | event($frame)
    elif .tweet then .tweet | fast_event
    elif .event_type == "connected" or .event_type == "ping" then empty
    end
