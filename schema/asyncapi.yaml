asyncapi: 3.0.0
info:
  title: feedgate
  version: 1.1.0
  description: |
    Discourse posts and X feed events on NATS JetStream. The stream DISCOURSE holds `discourse.>`,
    and the stream X holds `x.>`. A deployment with `nats.prefix` puts it, and a dot, before every address.

    A deployment with `nats.subjects: keyed` writes to the channels whose names start with `keyed`, and any other to the
    rest. A record's `type` is the same in both layouts, and a stream may hold both.
  license:
    name: MIT
defaultContentType: application/cloudevents+json

servers:
  embedded:
    host: 127.0.0.1:4222
    protocol: nats
    description: The server that feedgate runs when it is given no NATS URL.

channels:
  post:
    address: discourse.post
    description: A post, the first time it is seen. Once per post.
    messages:
      post: {$ref: "#/components/messages/post"}
  postEdited:
    address: discourse.post.edited
    description: A post's text or version changed.
    messages:
      post: {$ref: "#/components/messages/post"}
  postUpdated:
    address: discourse.post.updated
    description: Only a post's topic, title, post number, category, author or accepted_answer changed. The record carries the whole post.
    messages:
      post: {$ref: "#/components/messages/post"}
  postRemoved:
    address: discourse.post.removed
    description: A post is no longer visible, or was erased. The record carries no content.
    messages:
      post: {$ref: "#/components/messages/post"}
  postRestored:
    address: discourse.post.restored
    description: A removed post is visible again.
    messages:
      post: {$ref: "#/components/messages/post"}
  forumGap:
    address: discourse.feedgate.gap
    messages:
      gap: {$ref: "#/components/messages/gap"}
  forumRejected:
    address: discourse.feedgate.rejected
    messages:
      rejected: {$ref: "#/components/messages/rejected"}
  xEvent:
    address: x.{type}
    parameters:
      type: {$ref: "#/components/parameters/type"}
    messages:
      xEvent: {$ref: "#/components/messages/xEvent"}
  feedGap:
    address: x.feedgate.gap
    messages:
      gap: {$ref: "#/components/messages/gap"}
  feedRejected:
    address: x.feedgate.rejected
    messages:
      rejected: {$ref: "#/components/messages/rejected"}

  keyedPost:
    address: discourse.{source}.{category}.post
    parameters:
      source: {$ref: "#/components/parameters/source"}
      category: {$ref: "#/components/parameters/category"}
    messages:
      post: {$ref: "#/components/messages/post"}
  keyedPostEdited:
    address: discourse.{source}.{category}.post.edited
    parameters:
      source: {$ref: "#/components/parameters/source"}
      category: {$ref: "#/components/parameters/category"}
    messages:
      post: {$ref: "#/components/messages/post"}
  keyedPostUpdated:
    address: discourse.{source}.{category}.post.updated
    parameters:
      source: {$ref: "#/components/parameters/source"}
      category: {$ref: "#/components/parameters/category"}
    messages:
      post: {$ref: "#/components/messages/post"}
  keyedPostRemoved:
    address: discourse.{source}.{category}.post.removed
    parameters:
      source: {$ref: "#/components/parameters/source"}
      category: {$ref: "#/components/parameters/category"}
    messages:
      post: {$ref: "#/components/messages/post"}
  keyedPostRestored:
    address: discourse.{source}.{category}.post.restored
    parameters:
      source: {$ref: "#/components/parameters/source"}
      category: {$ref: "#/components/parameters/category"}
    messages:
      post: {$ref: "#/components/messages/post"}
  keyedForumGap:
    address: discourse.{source}._.feedgate.gap
    parameters:
      source: {$ref: "#/components/parameters/source"}
    messages:
      gap: {$ref: "#/components/messages/gap"}
  keyedForumRejected:
    address: discourse.{source}._.feedgate.rejected
    parameters:
      source: {$ref: "#/components/parameters/source"}
    messages:
      rejected: {$ref: "#/components/messages/rejected"}
  keyedXEvent:
    address: x.{source}.{target}.{type}
    parameters:
      source: {$ref: "#/components/parameters/source"}
      target: {$ref: "#/components/parameters/target"}
      type: {$ref: "#/components/parameters/type"}
    messages:
      xEvent: {$ref: "#/components/messages/xEvent"}
  keyedFeedGap:
    address: x.{source}._.feedgate.gap
    parameters:
      source: {$ref: "#/components/parameters/source"}
    messages:
      gap: {$ref: "#/components/messages/gap"}
  keyedFeedRejected:
    address: x.{source}._.feedgate.rejected
    parameters:
      source: {$ref: "#/components/parameters/source"}
    messages:
      rejected: {$ref: "#/components/messages/rejected"}

operations:
  sendPost:
    action: send
    channel: {$ref: "#/channels/post"}
  sendPostEdited:
    action: send
    channel: {$ref: "#/channels/postEdited"}
  sendPostUpdated:
    action: send
    channel: {$ref: "#/channels/postUpdated"}
  sendPostRemoved:
    action: send
    channel: {$ref: "#/channels/postRemoved"}
  sendPostRestored:
    action: send
    channel: {$ref: "#/channels/postRestored"}
  sendForumGap:
    action: send
    channel: {$ref: "#/channels/forumGap"}
  sendForumRejected:
    action: send
    channel: {$ref: "#/channels/forumRejected"}
  sendXEvent:
    action: send
    channel: {$ref: "#/channels/xEvent"}
  sendFeedGap:
    action: send
    channel: {$ref: "#/channels/feedGap"}
  sendFeedRejected:
    action: send
    channel: {$ref: "#/channels/feedRejected"}
  sendKeyedPost:
    action: send
    channel: {$ref: "#/channels/keyedPost"}
  sendKeyedPostEdited:
    action: send
    channel: {$ref: "#/channels/keyedPostEdited"}
  sendKeyedPostUpdated:
    action: send
    channel: {$ref: "#/channels/keyedPostUpdated"}
  sendKeyedPostRemoved:
    action: send
    channel: {$ref: "#/channels/keyedPostRemoved"}
  sendKeyedPostRestored:
    action: send
    channel: {$ref: "#/channels/keyedPostRestored"}
  sendKeyedForumGap:
    action: send
    channel: {$ref: "#/channels/keyedForumGap"}
  sendKeyedForumRejected:
    action: send
    channel: {$ref: "#/channels/keyedForumRejected"}
  sendKeyedXEvent:
    action: send
    channel: {$ref: "#/channels/keyedXEvent"}
  sendKeyedFeedGap:
    action: send
    channel: {$ref: "#/channels/keyedFeedGap"}
  sendKeyedFeedRejected:
    action: send
    channel: {$ref: "#/channels/keyedFeedRejected"}

components:
  parameters:
    source:
      description: The source's name in the config.
    category:
      description: The id of the post's category, or `_` where it is not known.
    target:
      description: The id of the watched account, or `_` where there is none that is one safe subject token.
    type:
      description: The provider's event type. It can have several tokens, so end a filter with `>`.
      examples: [tweet.create, tweet.quote, tweet.delete, search.match, profile.screen_name]
  messages:
    post:
      name: Post
      summary: A forum post, or a change to one.
      headers: {$ref: "#/components/schemas/headers"}
      payload: {$ref: "record.schema.json#/definitions/Post"}
      examples:
        - payload:
            specversion: "1.0"
            source: /discourse/meta
            id: "1042:create"
            type: discourse.post
            subject: "1042"
            time: "2027-01-02T10:00:00Z"
            datacontenttype: application/json
            data:
              op: create
              first: true
              position: "1042"
              received_at: "2027-01-02T10:00:00.3Z"
              post_id: "1042"
              author: {id: "7", handle: ada}
              text: Hello, **forum**.
              url: https://forum.example.com/t/welcome/310/2
              topic: {id: "310", title: Welcome}
              category_id: "4"
              category_name: General
              post_number: 2
              reply_to_post_number: 1
              version: 1
              backfill: false
              original: {id: 1042}
    xEvent:
      name: XEvent
      summary: An event of an X feed.
      headers: {$ref: "#/components/schemas/headers"}
      payload: {$ref: "record.schema.json#/definitions/XEvent"}
      examples:
        - payload:
            specversion: "1.0"
            source: /x/main
            id: ev42:create
            type: x.tweet.create
            subject: ev42
            time: "2027-01-02T10:00:00Z"
            datacontenttype: application/json
            data:
              op: create
              first: true
              position: 1798884000000-0
              received_at: "2027-01-02T10:00:00.12Z"
              kind_final: false
              target: {id: "44196397", handle: ada}
              author: {id: "44196397", handle: ada, name: Ada}
              post_id: "1893456789012345678"
              text: Hello, feed.
              url: https://x.com/ada/status/1893456789012345678
              media: [{type: image, url: "https://example.com/tea.jpg"}]
              refs: [{kind: quote, post_id: "2100", author: {id: "7", handle: grace}, text: Tea?}]
              counts: {likes: 1, reposts: 0, views: 40}
              original: {id: ev42}
    gap:
      name: Gap
      summary: Events were, or may have been, missed for good.
      headers: {$ref: "#/components/schemas/headers"}
      payload: {$ref: "record.schema.json#/definitions/Gap"}
      examples:
        - payload:
            specversion: "1.0"
            source: /x/main
            id: gap:1798884000000-0
            type: x.feedgate.gap
            datacontenttype: application/json
            data: {reason: replay_limit, after: 1798884000000-0, before: 1798887600000-0}
    rejected:
      name: Rejected
      summary: Upstream input that could not become a record.
      headers: {$ref: "#/components/schemas/headers"}
      payload: {$ref: "record.schema.json#/definitions/Rejected"}
      examples:
        - payload:
            specversion: "1.0"
            source: /x/main
            id: rejected:5c1e
            type: x.feedgate.rejected
            datacontenttype: application/json
            data: {reason: invalid_json, size: 6, bytes: eyJpZCI6}
  schemas:
    headers:
      type: object
      required: [Content-Type, Nats-Msg-Id]
      properties:
        Content-Type:
          type: string
          const: application/cloudevents+json
        Nats-Msg-Id:
          type: string
          description: The record's source, a slash and its id, percent-encoded. A very long id is hashed.
