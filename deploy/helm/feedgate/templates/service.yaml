apiVersion: v1
kind: Service
metadata:
  {{- include "feedgate.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "feedgate.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
    {{- with include "feedgate.webhookPort" . }}
    - {name: webhook, port: {{ . }}, targetPort: webhook}
    {{- end }}
