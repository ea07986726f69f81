apiVersion: v2
name: feedgate
description: Discourse posts and X feed events to NATS JetStream, once and in order
type: application
version: 0.2.0
home: https://github.com/feedgate/feedgate
