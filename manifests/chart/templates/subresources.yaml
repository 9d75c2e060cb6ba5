{{- if .Values.subresources.enabled }}
{{- $account := include "discovery.name" . }}
{{- $service := printf "%s-subresources" $account }}
{{- $labels := include "discovery.labels" . | fromYaml -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector: {{- include "discovery.selectorLabels" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: subresources
{{- range (.Files.Get "generated/subresources.yaml" | fromYaml).objects }}
{{- $named := toJson . | replace "__NAMESPACE__" $.Release.Namespace | replace "__SERVICE__" $service | replace "__ACCOUNT__" $account | fromJson }}
---
{{ merge $named (dict "metadata" (dict "labels" $labels)) | toYaml }}
{{- end }}
{{- end }}
