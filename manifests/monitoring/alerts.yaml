# A Prometheus rule file. docs/troubleshooting.md says what to do about each alert.
groups:
  - name: discovery-controller
    rules:
      - alert: DiscoveryControllerDown
        expr: absent(up{job="discovery-controller"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of discovery-controller can be scraped.
          description: Results go stale, and deleted objects keep their finalizers.

      - alert: DiscoveryControllerReplicaDown
        expr: up{job="discovery-controller"} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} cannot be scraped."
          description: There may be no standby, or a rollout is stuck.

      # A Pod that is down has no series, so it counts as 0 for the Lease that it last reported.
      # Otherwise the loss of one whole shard would raise nothing.
      - alert: DiscoveryControllerNoLeader
        expr: |-
          max by (namespace, name) (
            leader_election_master_status{job="discovery-controller"}
              or
            (0 * last_over_time(leader_election_master_status{job="discovery-controller"}[1d])
              and on (namespace, pod) up{job="discovery-controller"} == 0)
          ) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}.
          description: Nothing in this shard is reconciled. The replicas' logs give the cause.

      - alert: DiscoveryControllerWatchDown
        expr: max by (namespace, pod, resource) (discovery_controller_watches_down{job="discovery-controller"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pod }} cannot watch {{ $labels.resource }}."
          description: Its cache is stale although its probes pass. Check RBAC and the API server.

      - alert: DiscoveryControllerRestarting
        expr: changes(process_start_time_seconds{job="discovery-controller"}[30m]) > 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} restarted {{ $value }} times in 30 minutes."
          description: The usual causes are the memory limit and a lost Lease.

      - alert: DiscoveryControllerCrashes
        expr: sum by (namespace, controller) (increase(controller_runtime_reconcile_panics_total{job="discovery-controller"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.controller }} reconciler raised an unexpected exception.
          description: This is a bug in the controller or in a plugin. The log has the traceback.

      - alert: DiscoveryControllerQueueSlow
        expr: |-
          sum by (namespace, controller) (rate(workqueue_queue_duration_seconds_sum{job="discovery-controller"}[5m]))
            /
          sum by (namespace, controller) (rate(workqueue_queue_duration_seconds_count{job="discovery-controller"}[5m]))
            > 10
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Work waits {{ $value | humanizeDuration }} for a {{ $labels.controller }} worker.
          description: Give the leader more CPU or more workers, or add a shard.

      - alert: DiscoveryControllerReconcileStuck
        expr: max by (namespace, controller) (workqueue_longest_running_processor_seconds{job="discovery-controller"}) > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A {{ $labels.controller }} reconcile has run for {{ $value | humanizeDuration }}.
          description: That object gets no update until it ends. Look for a slow or throttling registry.

      - alert: DiscoveryControllerApiErrors
        expr: |-
          sum by (namespace) (rate(rest_client_requests_total{job="discovery-controller", code=~"5..|401|429|<error>"}[5m]))
            /
          sum by (namespace) (rate(rest_client_requests_total{job="discovery-controller"}[5m]))
            > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to the API server fail."
          description: A leader that cannot renew its Lease for 10 seconds exits.

      - alert: DiscoveryControllerRegistryErrors
        expr: |-
          sum by (namespace) (rate(discovery_controller_registry_requests_total{job="discovery-controller", code!~"[23]..|40[0134]"}[15m]))
            /
          sum by (namespace) (rate(discovery_controller_registry_requests_total{job="discovery-controller"}[15m]))
            > 0.5
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the registry requests fail or are throttled."
          description: Discoveries keep their last results. The Ready conditions name the registry.

      - alert: DiscoveryControllerEventLoopSlow
        expr: rate(discovery_controller_event_loop_lag_seconds_sum{job="discovery-controller"}[5m]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The event loop of {{ $labels.pod }} runs late more than half of the time.
          description: The process is short of CPU, which puts its Lease at risk.

      - alert: DiscoveryControllerMemoryShort
        expr: min_over_time(discovery_controller_memory_jobs_waiting{job="discovery-controller"}[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Work on {{ $labels.pod }} keeps waiting for memory.
          description: Large graphs and sources take turns, so their results are late. Raise the Pod's memory limit, or shard.

      - alert: DiscoveryControllerCacheTooSmall
        expr: |-
          increase(discovery_controller_descriptor_cache_evictions_total{job="discovery-controller"}[15m])
            > 2 * discovery_controller_descriptor_cache_entries{job="discovery-controller"}
        for: 30m
        labels:
          severity: info
        annotations:
          summary: The descriptor cache of {{ $labels.pod }} is replaced over and over.
          description: Descriptors are downloaded again for each walk. Raise --resolver-cache-size.

      # This series is the API server's, so the alert needs that scraped too.
      - alert: DiscoveryControllerAggregatedApiDown
        expr: max by (name) (aggregator_unavailable_apiservice{name="v1alpha1.subresources.discovery-controller.dev"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The API server cannot reach {{ $labels.name }}.
          description: No namespace can finish deleting until a replica answers or the APIService is deleted.

      - alert: DiscoveryControllerCertificateExpiring
        expr: (discovery_controller_aggregated_certificate_expiry_timestamp_seconds{job="discovery-controller"} > 0) - time() < 14 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The serving certificate of {{ $labels.pod }} expires in {{ $value | humanizeDuration }}.
          description: It should have been renewed with 30 days left. The log says why it was not.
