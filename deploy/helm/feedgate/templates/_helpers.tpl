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

{{/* Helm prints a long number from a values file as 2.0270104e+07, and toJson does not. */}}
{{- define "feedgate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | toJson | trimAll "\"" }}
{{- end }}

{{- define "feedgate.webhookPort" -}}
{{ dig "webhook_listen" "" .Values.config | splitList ":" | last }}
{{- end }}
