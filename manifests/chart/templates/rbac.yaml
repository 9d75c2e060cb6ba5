{{- $declared := .Files.Get "generated/rules.yaml" | fromYaml }}
{{- $subresources := .Files.Get "generated/subresources.yaml" | fromYaml }}
{{- $name := include "discovery.name" . }}
{{- $clusterName := include "discovery.clusterName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "discovery.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}

{{- $rules := .Values.rbac.extraRules }}
{{- range .Values.controllers }}
{{- if hasKey $declared.controllers . }}
{{- $rules = concat $rules (get $declared.controllers .) }}
{{- else if empty $.Values.rbac.extraRules }}
{{- fail (printf "controllers: %q is none of %s; a reconciler of another package needs rbac.extraRules" . (keys $declared.controllers | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
{{- if .Values.subresources.enabled }}
{{- $rules = concat $rules $subresources.rules }}
{{- end }}
{{- include "discovery.grant" (dict "root" . "name" $clusterName "namespace" .Values.watchNamespace "rules" (uniq $rules)) }}

{{- /* An Installation's owner id holds the UID of kube-system, which no Role can grant. */}}
{{- if and .Values.watchNamespace (has "installation" .Values.controllers) }}
{{- $read := dict "apiGroups" (list "") "resources" (list "namespaces") "resourceNames" (list "kube-system") "verbs" (list "get") }}
{{- include "discovery.grant" (dict "root" . "name" (printf "%s-cluster-id" $clusterName) "rules" (list $read)) }}
{{- end }}

{{- if has "deployer" .Values.controllers }}
{{- $account := required "the deployer controller needs deployerServiceAccount" .Values.deployerServiceAccount | splitList "/" }}
{{- $act := dict "apiGroups" (list "") "resources" (list "serviceaccounts") "resourceNames" (rest $account) "verbs" (list "impersonate") }}
{{- include "discovery.grant" (dict "root" . "name" (printf "%s-as-deployer" $clusterName) "namespace" (first $account) "rules" (list $act)) }}
{{- end }}

{{- /* The namespace may be shared, so name the Lease. RBAC cannot do that for a create. */}}
{{- $lease := first $declared.election }}
{{- $create := merge (dict "verbs" (list "create")) $lease }}
{{- $hold := merge (dict "verbs" (without $lease.verbs "create") "resourceNames" (list $name)) $lease }}
{{- include "discovery.grant" (dict "root" . "name" (printf "%s-election" $name) "namespace" .Release.Namespace "rules" (list $create $hold)) }}

{{- if .Values.rbac.aggregateToDefaultRoles }}
{{- range $level, $granted := $declared.users }}
{{- if $.Values.subresources.enabled }}
{{- $granted = concat $granted (get $subresources.users $level) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}-{{ $level }}
  labels: {{- include "discovery.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $level }}: "true"
rules: {{- toYaml $granted | nindent 2 }}
{{- end }}
{{- end }}
