{{- $_ := required "set config.nats.url: without it each pod would run a private broker, and lose its records on restart" (dig "nats" "url" "" .Values.config) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "feedgate.metadata" . | nindent 2 }}
data:
  feedgate.yaml: |
    {{- set (deepCopy .Values.config) "http" ":9464" | toYaml | nindent 4 }}
