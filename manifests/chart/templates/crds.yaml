{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "generated/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $kind := $crd.spec.names.singular }}
{{- /* Whoever reconciles these kinds also owns their CRDs. Resources look for their Deployers. */}}
{{- $served := or (has $kind $.Values.controllers) (and (eq $kind "deployer") (has "resource" $.Values.controllers)) }}
{{- if or $served (not (has $kind (list "repository" "component" "resource" "deployer"))) }}
{{- /* Deleting a CRD deletes every object of its kind, so an uninstall leaves them. */}}
{{- $ours := dict "annotations" (dict "helm.sh/resource-policy" "keep") "labels" (include "discovery.labels" $ | fromYaml) }}
---
{{ merge $crd (dict "metadata" $ours) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
