envSecrets: [feedgate-keys] # with NATS_PASSWORD, DISCOURSE_KEY and X_TOKEN

config:
  nats:
    url: nats://nats:4222
    user: feedgate
    password: ${NATS_PASSWORD}
    replicas: 3
    max_bytes: 10000000000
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
