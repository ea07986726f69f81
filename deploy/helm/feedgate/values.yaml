# Build the image from the Dockerfile, and push it where the cluster can pull.
image:
  repository: feedgate
  # Quote a tag such as "1.10" or "0123", which YAML would read as another number.
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each source has one owner. The other replicas are standbys.
replicas: 2

# feedgate's config file. nats.url is required, and the chart sets http.
# With webhook_listen, such as ":9465", the Service gets that port too.
# It becomes a ConfigMap: write secrets as ${NAME}, or use the _file keys.
config:
  nats:
    url: ""

# Secrets of yours. Each key becomes an environment variable, for ${NAME}.
envSecrets: []
# Secrets of yours. Each key becomes the file /etc/feedgate-secrets/<secret>/<key>.
fileSecrets: []

resources:
  requests:
    cpu: 100m
    memory: 128Mi
podAnnotations: {}
nodeSelector: {}
tolerations: []

# Both need the Prometheus Operator. The rules cover every release that a
# Prometheus scrapes, so enable them in one.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
