# For each alert: series that must make it fire, and series close to them that must not.
# Values are in promtool's notation, one a minute; the alert is judged after 50 minutes.
DiscoveryControllerDown:
  fires: {'up{pod="a"}': "0x60", 'up{pod="b"}': "1x20 stale"}
  quiet: {'up{pod="a"}': "0x60", 'up{pod="b"}': "1x60"}
DiscoveryControllerReplicaDown:
  fires: {'up{pod="a"}': "0x60", 'up{pod="b"}': "1x60"}
  quiet: {'up{pod="a"}': "1x44 0x16", 'up{pod="b"}': "0x2 1x58"}
DiscoveryControllerNoLeader, when a whole shard is down:
  fires:
    'leader_election_master_status{name="first", pod="a"}': "1x60"
    'leader_election_master_status{name="second", pod="b"}': "1x10 stale"
    'up{pod="a"}': "1x60"
    'up{pod="b"}': "1x10 0x50"
  # The second shard was removed on purpose, and the first one's old leader is down.
  quiet:
    'leader_election_master_status{name="first", pod="a"}': "0x10 1x50"
    'leader_election_master_status{name="first", pod="c"}': "1x10 stale"
    'leader_election_master_status{name="second", pod="b"}': "1x10 stale"
    'up{pod="a"}': "1x60"
    'up{pod="b"}': "1x10 stale"
    'up{pod="c"}': "1x10 0x50"
DiscoveryControllerNoLeader:
  fires:
    'leader_election_master_status{name="first", pod="a"}': "1x60"
    'leader_election_master_status{name="second", pod="b"}': "0x60"
  quiet:
    'leader_election_master_status{name="first", pod="a"}': "1x48 0x12"
    'leader_election_master_status{name="first", pod="b"}': "0x49 1x11"
DiscoveryControllerWatchDown:
  fires: {'discovery_controller_watches_down{resource="discoveries"}': "1x60"}
  quiet: {'discovery_controller_watches_down{resource="discoveries"}': "0x47 1x12"}
DiscoveryControllerRestarting:
  fires: {'process_start_time_seconds{pod="a"}': "1x30 2x5 3x5 4x20"}
  quiet: {'process_start_time_seconds{pod="a"}': "1x40 2x20"}
DiscoveryControllerCrashes:
  fires: {'controller_runtime_reconcile_panics_total{controller="discovery"}': "0x45 1x15"}
  quiet: {'controller_runtime_reconcile_panics_total{controller="discovery"}': "0x5 1x55"}
DiscoveryControllerQueueSlow:
  fires:
    'workqueue_queue_duration_seconds_sum{controller="discovery"}': "0+2000x60"
    'workqueue_queue_duration_seconds_count{controller="discovery"}': "0+100x60"
  quiet:
    'workqueue_queue_duration_seconds_sum{controller="discovery"}': "0+500x60"
    'workqueue_queue_duration_seconds_count{controller="discovery"}': "0+100x60"
DiscoveryControllerReconcileStuck:
  fires: {'workqueue_longest_running_processor_seconds{controller="discovery"}': "0+60x60"}
  quiet: {'workqueue_longest_running_processor_seconds{controller="discovery"}': "300x60"}
DiscoveryControllerApiErrors:
  fires:
    'rest_client_requests_total{code="200"}': "0+30x60"
    'rest_client_requests_total{code="<error>"}': "0+10x60"
  quiet:
    'rest_client_requests_total{code="200"}': "0+30x60"
    'rest_client_requests_total{code="404"}': "0+30x60"
    'rest_client_requests_total{code="409"}': "0+30x60"
    'rest_client_requests_total{code="503"}': "0+1x60"
DiscoveryControllerRegistryErrors:
  fires:
    'discovery_controller_registry_requests_total{code="200"}': "0+10x60"
    'discovery_controller_registry_requests_total{code="429"}': "0+10x60"
    'discovery_controller_registry_requests_total{code="error"}': "0+10x60"
  # A 401 is how a registry asks for a token, and a 404 is one tenant's typo.
  quiet:
    'discovery_controller_registry_requests_total{code="200"}': "0+10x60"
    'discovery_controller_registry_requests_total{code="401"}': "0+50x60"
    'discovery_controller_registry_requests_total{code="404"}': "0+50x60"
    'discovery_controller_registry_requests_total{code="503"}': "0+5x60"
DiscoveryControllerEventLoopSlow:
  fires: {'discovery_controller_event_loop_lag_seconds_sum{pod="a"}': "0+45x60"}
  quiet: {'discovery_controller_event_loop_lag_seconds_sum{pod="a"}': "0+5x60"}
DiscoveryControllerMemoryShort:
  fires: {'discovery_controller_memory_jobs_waiting{pod="a"}': "3x60"}
  quiet: {'discovery_controller_memory_jobs_waiting{pod="a"}': "0x40 20x12"}
DiscoveryControllerCacheTooSmall:
  fires:
    'discovery_controller_descriptor_cache_evictions_total{pod="a"}': "0+1000x60"
    'discovery_controller_descriptor_cache_entries{pod="a"}': "2000x60"
  quiet:
    'discovery_controller_descriptor_cache_evictions_total{pod="a"}': "0+10x60"
    'discovery_controller_descriptor_cache_entries{pod="a"}': "2000x60"
DiscoveryControllerAggregatedApiDown:
  fires:
    'aggregator_unavailable_apiservice{name="v1alpha1.subresources.discovery-controller.dev"}': "1x60"
  quiet:
    'aggregator_unavailable_apiservice{name="v1alpha1.subresources.discovery-controller.dev"}': "0x60"
    'aggregator_unavailable_apiservice{name="v1beta1.metrics.k8s.io"}': "1x60"
DiscoveryControllerCertificateExpiring:
  # promtool's clock starts at 0, so these are 10 and 29 days away; 0 is "no certificate yet".
  fires:
    'discovery_controller_aggregated_certificate_expiry_timestamp_seconds{pod="a"}': "864000x60"
  quiet:
    'discovery_controller_aggregated_certificate_expiry_timestamp_seconds{pod="a"}': "2505600x60"
    'discovery_controller_aggregated_certificate_expiry_timestamp_seconds{pod="b"}': "0x60"
