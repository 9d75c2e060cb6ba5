apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-cache
spec:
  clusterIP: None
  ports: [{port: 6379}]
