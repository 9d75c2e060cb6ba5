{{- range list "pre-install" "post-install" "pre-upgrade" "post-upgrade" "pre-delete" "post-delete" "pre-rollback" "post-rollback" "test" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ . }}
  annotations:
    helm.sh/hook: {{ . }}
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  # With no Pod to run, it completes on a cluster without nodes.
  completions: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: step, image: {{ $.Values.image | quote }}}]
{{- end }}
