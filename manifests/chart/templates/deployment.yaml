{{- $name := include "discovery.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "discovery.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "discovery.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "discovery.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "discovery.selectorLabels" . | nindent 14 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: manager
          {{- with .Values.image }}
          {{- /* Helm reads a number in a values file as a float, which would print as 2e+07. */}}
          {{- $tag := kindIs "float64" .tag | ternary (int64 .tag) .tag | default $.Chart.AppVersion }}
          image: {{ .digest | empty | ternary (printf "%s:%v" .repository $tag) (printf "%s@%s" .repository .digest) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - run
            - --leader-elect
            - --leader-election-id={{ $name }}
            - --deny-loopback
            - {{ printf "--controllers=%s" (join "," .Values.controllers) | quote }}
            - --log-level={{ .Values.logLevel }}
            {{- with .Values.deployerServiceAccount }}
            - {{ printf "--deployer-service-account=%s" . | quote }}
            {{- end }}
            {{- with .Values.watchNamespace }}
            - {{ printf "--namespace=%s" . | quote }}
            {{- end }}
            {{- with .Values.watchLabelSelector }}
            - {{ printf "--watch-label-selector=%s" . | quote }}
            {{- end }}
            {{- with .Values.allowedRegistries }}
            - {{ printf "--allowed-registries=%s" (join "," .) | quote }}
            {{- end }}
            {{- if .Values.registryCA.configMap }}
            - --registry-ca-file=/etc/registry-ca/ca.crt
            {{- end }}
            {{- if .Values.subresources.enabled }}
            - --subresource-bind-address=:8443
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- with .Values.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: probes
              containerPort: 8081
          {{- if .Values.subresources.enabled }}
            - name: subresources
              containerPort: 8443
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          {{- end }}
          startupProbe:
            httpGet:
              path: /healthz
              port: probes
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /healthz
              port: probes
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: probes
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tmp
              mountPath: /tmp
            {{- if .Values.registryCA.configMap }}
            - name: registry-ca
              mountPath: /etc/registry-ca
              readOnly: true
            {{- end }}
      volumes:
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 384Mi
        {{- with .Values.registryCA.configMap }}
        - name: registry-ca
          configMap:
            name: {{ . | quote }}
            items:
              - key: {{ $.Values.registryCA.key | quote }}
                path: ca.crt
        {{- end }}
