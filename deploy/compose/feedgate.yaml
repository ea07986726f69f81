nats:
  url: nats://nats:4222
  user: feedgate
  password: ${NATS_PASSWORD}

discourse:
  - name: forum
    url: ${DISCOURSE_URL}
    # api_key: ${DISCOURSE_KEY}
    # api_username: feedbot

# x:
#   - name: main
#     url: wss://feed.example.com/v1/stream
#     token: ${X_TOKEN}
