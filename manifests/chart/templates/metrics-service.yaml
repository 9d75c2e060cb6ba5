apiVersion: v1
kind: Service
metadata:
  name: {{ include "discovery.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "discovery.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "discovery.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
