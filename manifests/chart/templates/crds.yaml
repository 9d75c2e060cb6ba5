{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "generated/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $kind := $crd.spec.names.singular }}
{{- /* Whoever reconciles these two kinds also owns their CRDs. */}}
{{- if or (has $kind $.Values.controllers) (not (has $kind (list "repository" "component"))) }}
{{- /* Deleting a CRD deletes every object of its kind, so an uninstall leaves them. */}}
{{- $ours := dict "annotations" (dict "helm.sh/resource-policy" "keep") "labels" (include "discovery.labels" $ | fromYaml) }}
---
{{ merge $crd (dict "metadata" $ours) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
