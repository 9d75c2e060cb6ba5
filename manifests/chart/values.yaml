image:
  # No image is published: build the Dockerfile and push it to a registry of yours.
  repository: discovery-controller
  # Default: the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# The rights granted follow this list. Beside the Open Component Model's own controllers, use
# [discovery, refresh]: their CRDs are then left to them. Adding
# `installation` lets the controller act as any service account.
controllers: [repository, component, resource, discovery, refresh]
# With `deployer` among the controllers: the account that Deployers act as, as NAMESPACE/NAME.
deployerServiceAccount: ""

# Watch one namespace, with rights in that namespace only.
watchNamespace: ""
# Reconcile only the objects that match. Each shard is a release of its own.
watchLabelSelector: ""

subresources:
  # Serve the aggregated API. While no replica answers, no namespace in the cluster can finish
  # deleting. Only one release can have this on.
  enabled: false

# Globs over host[:port]. Empty allows every host, so a shared cluster needs this list or a
# NetworkPolicy.
allowedRegistries: []
# A ConfigMap in the release's namespace with PEM certificates to trust beside the system's.
registryCA:
  configMap: ""
  key: ca.crt

logLevel: info
# Any other flag of `run`, such as --workers=16.
extraArgs: []
# Such as HTTPS_PROXY. It applies to the API server too, unless NO_PROXY has
# $(KUBERNETES_SERVICE_HOST).
env: []

crds:
  # They are upgraded with the release, and kept when it is uninstalled. Turn this off for every
  # release but one.
  install: true

rbac:
  # Let those who hold Kubernetes' view, edit or admin role use our kinds.
  aggregateToDefaultRoles: true
  # For reconcilers and pipelines of other packages.
  extraRules: []

serviceAccount:
  annotations: {}

# No CPU limit: throttling would delay the renewal of the Lease.
resources:
  requests:
    cpu: 200m
    memory: 256Mi
  limits:
    memory: 1Gi

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels for all three, such as the `release` that your Prometheus selects.
  labels: {}
