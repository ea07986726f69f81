# Settings come from a file .env beside this one: see docs/deployment.md.
name: feedgate

services:
  # A volume from before nats.conf had accounts keeps its streams under $G, where
  # the server would no longer look.
  move-streams:
    image: busybox:1
    working_dir: /data
    command: [sh, -c, "[ ! -d 'jetstream/$$G/streams/KV_feedgate_cursors' ] || mv -T 'jetstream/$$G' jetstream/FEEDGATE"]
    volumes: ["nats:/data"]

  nats:
    image: nats:2
    depends_on:
      move-streams: {condition: service_completed_successfully}
    command: [--config, /etc/nats/feedgate.conf, --store_dir, /data]
    environment:
      # The server parses these values, so they carry quotes.
      FEEDGATE_NATS_PASSWORD: '"${FEEDGATE_NATS_PASSWORD:?set it in .env}"'
      SUBSCRIBER_NATS_PASSWORD: '"${SUBSCRIBER_NATS_PASSWORD:?set it in .env}"'
      ADMIN_NATS_PASSWORD: '"${ADMIN_NATS_PASSWORD:?set it in .env}"'
    volumes:
      - ../nats.conf:/etc/nats/feedgate.conf:ro
      - nats:/data
    ports: ["127.0.0.1:4222:4222"]
    restart: unless-stopped

  feedgate:
    build: ../..
    depends_on: [nats]
    environment:
      FEEDGATE_CONFIG: /etc/feedgate/feedgate.yaml
      NATS_PASSWORD: ${FEEDGATE_NATS_PASSWORD}
      DISCOURSE_URL: ${DISCOURSE_URL:?set it in .env}
      DISCOURSE_KEY:
      X_TOKEN:
    volumes:
      - ./feedgate.yaml:/etc/feedgate/feedgate.yaml:ro
    ports: ["127.0.0.1:9464:9464"]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/feedgate.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/feedgate.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/feedgate.yaml:ro
      - ../dashboard.json:/etc/grafana/dashboards/feedgate.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  nats:
  prometheus:
