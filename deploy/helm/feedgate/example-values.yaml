envSecrets: [feedgate-keys] # with NATS_PASSWORD, DISCOURSE_KEY and X_TOKEN

config:
  nats:
    url: nats://nats:4222
    user: feedgate
    password: ${NATS_PASSWORD}
    replicas: 3
    # Old records leave, so the streams stop growing. A max_bytes removes nothing:
    # it holds the sources back once it is reached.
    max_age: 30d
  discourse:
    - name: forum
      url: https://forum.example.com
      api_key: ${DISCOURSE_KEY}
      api_username: feedbot
      backfill: 2500000
  x:
    - name: main
      url: wss://feed.example.com/v1/stream
      token: ${X_TOKEN}

serviceMonitor:
  enabled: true
prometheusRule:
  enabled: true
