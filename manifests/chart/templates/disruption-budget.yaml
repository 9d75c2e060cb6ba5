apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "discovery.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "discovery.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "discovery.selectorLabels" . | nindent 6 }}
