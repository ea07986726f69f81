# X's Activity API: docs.x.com/x-api/activity/introduction
url: https://api.x.com/2/activity/stream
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
  if .data.event_type then
    .data
    | .includes as $includes
    | account(.filter.user_id; $includes) as $target
    | if .event_type == "post.delete" then
        {id: .payload.id, type: "tweet.delete", target: $target, data: {author: account(.payload.author_id; $includes)}}
      elif .event_type | startswith("post.") and endswith(".create") then
        # Also a mention, reply, quote or repost by someone else.
        {id: .payload.id, type: "tweet.create", ts: .payload.created_at, target: $target, data: (.payload | post($includes))}
      else
        # X's "screenname" is the display name.
        {
          id: .event_uuid, target: $target, keyword: .filter.keyword,
          type: ({"profile.update.handle": "profile.screen_name", "profile.update.screenname": "profile.name"}[.event_type] // .event_type)
        }
      end
  else other end
