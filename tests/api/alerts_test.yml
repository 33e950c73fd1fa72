# For `promtool test rules`. Each alert fires, and stays silent in the cases that resemble its own.
rule_files:
  - ../../deploy/monitoring/alerts.yml
evaluation_interval: 1m

tests:
  - name: outages
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1 0x9}
      - {series: 'up{job="other", instance="b"}', values: 0x10}
      - {series: 'berth_node_up{instance="a"}', values: 1 0x9}
      - {series: 'berth_node_up{instance="restarted"}', values: 1 1 1 1 1 0 1}
      - {series: 'berth_catalog_mismatch{instance="a"}', values: 0 1x9}
      - {series: 'berth_catalog_mismatch{instance="b"}', values: 0x10}
      - {series: 'berth_failed_volumes{instance="a"}', values: 0 2x9}
      - {series: 'berth_failed_volumes{instance="b"}', values: 0x10}
    alert_rule_test:
      - {alertname: BerthApiDown, eval_time: 2m}
      - alertname: BerthApiDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth, instance: a}
            exp_annotations: {summary: berth-api at a cannot be scraped.}
      - alertname: BerthNodeUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The storage node of a does not answer.}
      - alertname: BerthCatalogMismatch
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The catalog of a does not match its node.}
      - alertname: BerthVolumesFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "Volumes that fail all IO: 2."}

  - name: copies
    interval: 1m
    input_series:
      - {series: 'berth_copies{instance="a"}', values: 1x70}
      - {series: 'berth_copies_progress_percent{instance="a"}', values: 40x70}
      - {series: 'berth_copies{instance="slow"}', values: 1x70}
      - {series: 'berth_copies_progress_percent{instance="slow"}', values: 1x24 2x24 3x24}
      - {series: 'berth_copies{instance="idle"}', values: 0x70}
      - {series: 'berth_copies_progress_percent{instance="idle"}', values: 0x70}
    alert_rule_test:
      - alertname: BerthCopyStuck
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: No snapshot, clone or rollback that is being copied makes progress.

  - name: what an outage explains is not reported again
    interval: 1m
    input_series:
      - {series: 'berth_node_up{instance="a"}', values: 1x20}
      - {series: 'berth_catalog_mismatch{instance="a"}', values: 0x20}
      - {series: 'berth_unconfirmed_changes{instance="a"}', values: 1x20}
      - {series: 'berth_oldest_unconfirmed_change{instance="a"}', values: 7x20}
      - {series: 'berth_io_metrics_complete{instance="a"}', values: 0x20}
      - {series: 'berth_node_up{instance="busy"}', values: 1x20}
      - {series: 'berth_catalog_mismatch{instance="busy"}', values: 0x20}
      - {series: 'berth_unconfirmed_changes{instance="busy"}', values: 3x20}
      - {series: 'berth_oldest_unconfirmed_change{instance="busy"}', values: 7+50x20}
      - {series: 'berth_io_metrics_complete{instance="busy"}', values: 1x20}
      - {series: 'berth_node_up{instance="idle"}', values: 1x20}
      - {series: 'berth_catalog_mismatch{instance="idle"}', values: 0x20}
      - {series: 'berth_unconfirmed_changes{instance="idle"}', values: 0x20}
      - {series: 'berth_oldest_unconfirmed_change{instance="idle"}', values: 0x20}
      - {series: 'berth_node_up{instance="down"}', values: 0x20}
      - {series: 'berth_catalog_mismatch{instance="down"}', values: 0x20}
      - {series: 'berth_unconfirmed_changes{instance="down"}', values: 1x20}
      - {series: 'berth_oldest_unconfirmed_change{instance="down"}', values: 7x20}
      - {series: 'berth_io_metrics_complete{instance="down"}', values: 0x20}
    alert_rule_test:
      - {alertname: BerthChangeStuck, eval_time: 9m}
      - alertname: BerthChangeStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The storage node has left a change unconfirmed for 10 minutes.
      - alertname: BerthMetricsIncomplete
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Scrapes of a lack the IO of some tenants or volumes.}

  - name: a pool fills
    interval: 1m
    input_series:
      - {series: 'berth_pool_size_bytes{pool="fast"}', values: 1000x20}
      - {series: 'berth_pool_free_bytes{pool="fast"}', values: 200x5 100x9 0x4}
      - {series: 'berth_pool_full{pool="fast"}', values: 0x15 1x4}
      - {series: 'berth_pool_refused_tenants{pool="fast"}', values: 0x7 1x12}
    alert_rule_test:
      - {alertname: BerthPoolRefusesTenants, eval_time: 5m}
      - alertname: BerthPoolRefusesTenants
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, pool: fast}
            exp_annotations:
              summary: "The pool fast is low, and refuses new data from its largest tenants."
      - {alertname: BerthPoolRefusesTenants, eval_time: 16m}
      - {alertname: BerthPoolNearlyFull, eval_time: 5m}
      - alertname: BerthPoolNearlyFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, pool: fast}
            exp_annotations: {summary: The pool fast has 10% free.}
      - {alertname: BerthPoolFull, eval_time: 12m}
      - {alertname: BerthPoolNearlyFull, eval_time: 16m}
      - alertname: BerthPoolFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, pool: fast}
            exp_annotations: {summary: "The pool fast is full, so writes that need space fail."}

  - name: health
    interval: 1m
    input_series:
      - {series: 'berth_node_up{instance="a"}', values: 0x5}
      - {series: 'berth_node_reachable{instance="a", node="up"}', values: 1x5}
      - {series: 'berth_node_reachable{instance="a", node="down"}', values: 0x5}
      - {series: 'berth_pool_healthy{instance="a", node="up", pool="fast"}', values: 1 0x4}
      - {series: 'berth_pool_healthy{instance="a", node="up", pool="blip"}', values: 1 1 1 0 1}
      - {series: 'berth_pool_healthy{instance="a", node="down", pool="old"}', values: 0x5}
      - {series: 'berth_rdma_path_up{protocol="nvme-rdma", address="192.0.2.1"}', values: 1 0x4}
      - {series: 'berth_rdma_path_up{address="ip:192.0.2.2"}', values: 1x5}
      - {series: 'berth_tcp_path_up{protocol="nvme-tcp", address="192.0.2.3"}', values: 1 0x4}
    alert_rule_test:
      - alertname: BerthPoolUnhealthy
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, node: up, pool: fast}
            exp_annotations: {summary: "The pool fast has stalled, has failed or is missing."}
      - alertname: BerthRdmaPathDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, protocol: nvme-rdma, address: 192.0.2.1}
            exp_annotations: {summary: "The nvme-rdma path 192.0.2.1 is down."}
      - alertname: BerthTcpPathDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, protocol: nvme-tcp, address: 192.0.2.3}
            exp_annotations: {summary: "The nvme-tcp path 192.0.2.3 is down."}

  - name: loss, full disks and the clock
    interval: 1m
    input_series:
      - {series: berth_damaged_volumes, values: 0 1}
      - {series: berth_lost_volumes, values: 0 3}
      - {series: 'berth_catalog_full{instance="a"}', values: 0 1}
      - {series: 'berth_node_database_full{node="n"}', values: 0 1}
      - {series: 'berth_clock_skew_seconds{instance="a"}', values: 60 -7200}
    alert_rule_test:
      - {alertname: BerthClockJumped, eval_time: 0m, exp_alerts: []}
      - alertname: BerthVolumesDamaged
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Volumes and snapshots whose data is gone or cut short: 1."}
      - alertname: BerthVolumesLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Volumes and snapshots that have been given up for lost: 3."}
      - alertname: BerthCatalogFull
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The disk of the catalog of a is full.}
      - alertname: BerthNodeDatabaseFull
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, node: "n"}
            exp_annotations: {summary: The disk of the database of the node n is full.}
      - alertname: BerthClockJumped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The clock of a has jumped by 2h 0m 0s.}

  - name: throttled IO is not slow
    interval: 1m
    input_series:
      - {series: 'berth_tenant_latency_seconds_count{tenant="acme", direction="read"}', values: 0+600x20}
      - {series: 'berth_tenant_latency_seconds_sum{tenant="acme", direction="read"}', values: 0+150x20}
      - {series: 'berth_tenant_throttled_seconds_total{tenant="acme", direction="read"}', values: 0x20}
      - {series: 'berth_tenant_latency_seconds_count{tenant="limited"}', values: 0+600x20}
      - {series: 'berth_tenant_latency_seconds_sum{tenant="limited"}', values: 0+600x20}
      - {series: 'berth_tenant_throttled_seconds_total{tenant="limited"}', values: 0+599x20}
      - {series: 'berth_tenant_latency_seconds_count{tenant="idle"}', values: 5x20}
      - {series: 'berth_tenant_latency_seconds_sum{tenant="idle"}', values: 5x20}
      - {series: 'berth_tenant_throttled_seconds_total{tenant="idle"}', values: 0x20}
    alert_rule_test:
      - alertname: BerthIoSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, direction: read}
            exp_annotations:
              summary: The mean read of acme takes 250ms, apart from its wait for QoS.

  - name: quotas
    interval: 1m
    input_series:
      - {series: 'berth_tenant_used{tenant="acme", quota="volumes"}', values: 9x20}
      - {series: 'berth_tenant_quota{tenant="acme", quota="volumes"}', values: 10x20}
      - {series: 'berth_tenant_used{tenant="acme", quota="sessions"}', values: 8x20}
      - {series: 'berth_tenant_quota{tenant="acme", quota="sessions"}', values: 10x20}
      - {series: 'berth_tenant_used{tenant="acme", quota="snapshots"}', values: 0x20}
      - {series: 'berth_tenant_quota{tenant="acme", quota="snapshots"}', values: 0x20}
      - {series: 'berth_tenant_used{tenant="unlimited", quota="volumes"}', values: 9x20}
      - series: 'berth_tenant_last_refusal_timestamp_seconds{tenant="acme", quota="sessions"}'
        values: _ 60x19
    alert_rule_test:
      - alertname: BerthQuotaNearlyUsed
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: info, tenant: acme, quota: volumes}
            exp_annotations: {summary: acme uses 90% of its quota volumes.}
      - alertname: BerthQuotaRefusal
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: info, tenant: acme, quota: sessions}
            exp_annotations: {summary: The quota sessions has refused a connection of acme.}
      - {alertname: BerthQuotaRefusal, eval_time: 17m}

  - name: requests
    interval: 1m
    input_series:
      - {series: 'berth_api_requests_total{instance="a", route="/v1/pools", status="200"}', values: 0+45x20}
      - {series: 'berth_api_requests_total{instance="a", route="/v1/pools", status="500"}', values: 0+15x20}
      - {series: 'berth_api_requests_total{instance="a", route="/readyz", status="200"}', values: 0+600x20}
      - {series: 'berth_api_requests_total{instance="b", route="/v1/pools", status="404"}', values: 0+60x20}
      - {series: 'berth_api_requests_total{instance="b", route="/v1/pools", status="503"}', values: 0+1x20}
      - series: 'berth_api_request_duration_seconds_bucket{instance="a", route="/v1/pools", le="2.5"}'
        values: 0+8x20
      - series: 'berth_api_request_duration_seconds_bucket{instance="a", route="/v1/pools", le="10"}'
        values: 0+10x20
      - series: 'berth_api_request_duration_seconds_bucket{instance="a", route="/v1/pools", le="+Inf"}'
        values: 0+10x20
      - series: 'berth_api_request_duration_seconds_bucket{instance="b", route="/v1/backups", le="10"}'
        values: 0+1x20
      - series: 'berth_api_request_duration_seconds_bucket{instance="b", route="/v1/backups", le="+Inf"}'
        values: 0+1x20
    alert_rule_test:
      - alertname: BerthApiErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "25% of the API's requests fail."}
      - alertname: BerthApiSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: A tenth of the API's requests take over 2.5 s.}

  - name: audit events that are removed early, once
    interval: 1m
    input_series:
      - {series: 'berth_api_trimmed_events_total{instance="a"}', values: 0x5 256x90}
    alert_rule_test:
      - {alertname: BerthAuditTrimmed, eval_time: 4m}
      - alertname: BerthAuditTrimmed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: A client has filled its share of the audit trail, which loses events.
      - {alertname: BerthAuditTrimmed, eval_time: 80m}

  - name: a certificate with 14 days and 5 minutes left
    interval: 1m
    input_series:
      - {series: 'berth_api_certificate_expiry_timestamp_seconds{instance="a"}', values: 1209900x10}
    alert_rule_test:
      - {alertname: BerthCertificateExpiring, eval_time: 4m}
      - alertname: BerthCertificateExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The certificate of a has under 14 days left.}
