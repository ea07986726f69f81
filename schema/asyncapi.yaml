asyncapi: 3.0.0
info:
  title: feedgate
  version: 1.0.0
  description: |
    Discourse posts and X feed events on NATS JetStream. The stream DISCOURSE holds `discourse.>`,
    and the stream X holds `x.>`. A deployment with `nats.prefix` puts it, and a dot, before every address.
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
  postRemoved:
    address: discourse.post.removed
    description: A post is no longer visible. The record carries no content.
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
      type:
        description: The provider's event type. It can have several tokens, so subscribe to `x.>`.
        examples: [tweet.create, tweet.quote, search.match, profile.screen_name]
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

operations:
  sendPost:
    action: send
    channel: {$ref: "#/channels/post"}
  sendPostEdited:
    action: send
    channel: {$ref: "#/channels/postEdited"}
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

components:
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
              post_number: 2
              version: 1
              backfill: false
              original: {id: 1042}
    xEvent:
      name: XEvent
      summary: A frame of the X feed.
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
