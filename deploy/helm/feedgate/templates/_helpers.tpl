{{- define "feedgate.name" -}}
{{ contains "feedgate" .Release.Name | ternary .Release.Name (print .Release.Name "-feedgate") | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "feedgate.selector" -}}
app.kubernetes.io/name: feedgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "feedgate.metadata" -}}
name: {{ include "feedgate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "feedgate.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
