apiVersion: apps/v1
kind: Deployment
metadata:
  name: discovery-controller
  namespace: discovery-system
  labels:
    app.kubernetes.io/name: discovery-controller
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: discovery-controller
      app.kubernetes.io/instance: discovery-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: discovery-controller
        app.kubernetes.io/instance: discovery-controller
    spec:
      serviceAccountName: discovery-controller
      # Service links would set DISCOVERY_CONTROLLER_* variables, which are read as flags.
      enableServiceLinks: false
      # Running reconciles get 25 s; then Events are flushed and the Lease is released.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          # Counting the Pods that a rollout replaces could put both new ones on one node.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: discovery-controller
              app.kubernetes.io/instance: discovery-controller
      containers:
        - name: manager
          image: discovery-controller:0.1.0
          args:
            - run
            - --leader-elect
            - --deny-loopback
          ports:
            - name: metrics
              containerPort: 8080
            - name: probes
              containerPort: 8081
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
          # No CPU limit: throttling would delay the renewal of the Lease.
          resources:
            requests:
              cpu: 200m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        # Python loads TLS keys only from files. In memory, they never reach the node's disk.
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 384Mi
