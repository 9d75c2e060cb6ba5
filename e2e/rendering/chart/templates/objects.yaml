{{- $old := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata:
  name: password
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $old }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  values: {{ omit .Values "cache" | toJson | quote }}
  chart: {{ .Chart.Version | quote }}
  upgrade: {{ .Release.IsUpgrade | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Minor | quote }}
  hasJobs: {{ .Capabilities.APIVersions.Has "batch/v1/Job" | quote }}
  hasCarts: {{ .Capabilities.APIVersions.Has "shop.example.org/v1/Cart" | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: only-in-{{ .Chart.Version }}
---
apiVersion: shop.example.org/v1
kind: Cart
metadata:
  name: first
spec:
  size: {{ .Values.size }}
