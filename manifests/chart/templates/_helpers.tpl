{{/* Not .Chart.Name: in a dependency that is its alias, which may have capital letters. */}}
{{- define "discovery.name" -}}
{{- if contains "discovery-controller" .Release.Name -}}
{{ .Release.Name | trunc 50 | trimSuffix "-" }}
{{- else -}}
{{ printf "%s-discovery-controller" .Release.Name | trunc 50 | trimSuffix "-" }}
{{- end -}}
{{- end -}}

{{/* Releases of one name in two namespaces must not share objects outside them. */}}
{{- define "discovery.clusterName" -}}
{{ include "discovery.name" . }}-{{ .Release.Namespace }}
{{- end -}}

{{- define "discovery.selectorLabels" -}}
app.kubernetes.io/name: discovery-controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "discovery.labels" -}}
{{ include "discovery.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* A role and its binding to the controller. Without a namespace, both are cluster-wide. */}}
{{- define "discovery.grant" -}}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "discovery.labels" .root | nindent 4 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "discovery.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "discovery.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}
