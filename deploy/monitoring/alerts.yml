# Prometheus's alert rules for Berth. docs/monitoring.md says what to do about each.
groups:
  - name: berth-service
    rules:
      - alert: BerthApiDown
        expr: up{job="berth"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "berth-api at {{ $labels.instance }} cannot be scraped."

      - alert: BerthNodeUnreachable
        expr: berth_node_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The storage node of {{ $labels.instance }} does not answer."

      - alert: BerthCatalogMismatch
        expr: berth_catalog_mismatch == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The catalog of {{ $labels.instance }} does not match its node."

      - alert: BerthVolumesFailed
        expr: berth_failed_volumes > 0
        labels: {severity: critical}
        annotations:
          summary: "Volumes that fail all IO: {{ $value }}."

      - alert: BerthVolumesDamaged
        expr: berth_damaged_volumes > 0
        labels: {severity: critical}
        annotations:
          summary: "Volumes and snapshots whose data is gone or cut short: {{ $value }}."

      - alert: BerthVolumesLost
        expr: berth_lost_volumes > 0
        labels: {severity: warning}
        annotations:
          summary: "Volumes and snapshots that have been given up for lost: {{ $value }}."

      - alert: BerthCatalogFull
        expr: berth_catalog_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of the catalog of {{ $labels.instance }} is full."

      - alert: BerthNodeDatabaseFull
        expr: berth_node_database_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of the database of the node {{ $labels.node }} is full."

      - alert: BerthClockJumped
        expr: abs(berth_clock_skew_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} has jumped by {{ $value | humanizeDuration }}."

      # A busy service always has unconfirmed changes, so alert only if the oldest stays the same.
      - alert: BerthChangeStuck
        expr: |
          berth_unconfirmed_changes > 0
          and berth_oldest_unconfirmed_change == berth_oldest_unconfirmed_change offset 10m
          and berth_node_up == 1
          and berth_catalog_mismatch == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The storage node has left a change unconfirmed for 10 minutes."

      - alert: BerthCopyStuck
        expr: berth_copies > 0 and changes(berth_copies_progress_percent[30m]) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "No snapshot, clone or rollback that is being copied makes progress."

      - alert: BerthMetricsIncomplete
        expr: berth_io_metrics_complete == 0 and berth_node_up == 1 and berth_catalog_mismatch == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Scrapes of {{ $labels.instance }} lack the IO of some tenants or volumes."

  - name: berth-storage
    rules:
      - alert: BerthPoolNearlyFull
        expr: berth_pool_free_bytes / berth_pool_size_bytes < 0.15 unless berth_pool_full == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} has {{ $value | humanizePercentage }} free."

      - alert: BerthPoolFull
        expr: berth_pool_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The pool {{ $labels.pool }} is full, so writes that need space fail."

      - alert: BerthPoolRefusesTenants
        expr: berth_pool_refused_tenants > 0 unless berth_pool_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The pool {{ $labels.pool }} is low, and refuses new data from its largest tenants."

      - alert: BerthPoolUnhealthy
        expr: berth_pool_healthy == 0 and on (job, instance, node) berth_node_reachable == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The pool {{ $labels.pool }} has stalled, has failed or is missing."

      - alert: BerthRdmaPathDown
        expr: berth_rdma_path_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.protocol }} path {{ $labels.address }} is down."

      - alert: BerthTcpPathDown
        expr: berth_tcp_path_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.protocol }} path {{ $labels.address }} is down."

      # The histogram includes the wait for QoS, which is not a fault. That wait can be subtracted
      # from a mean, but not from a percentile.
      - alert: BerthIoSlow
        expr: |
          (rate(berth_tenant_latency_seconds_sum[5m]) - rate(berth_tenant_throttled_seconds_total[5m]))
          / rate(berth_tenant_latency_seconds_count[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            The mean {{ $labels.direction }} of {{ $labels.tenant }} takes
            {{ $value | humanizeDuration }}, apart from its wait for QoS.

  - name: berth-tenants
    rules:
      - alert: BerthQuotaNearlyUsed
        expr: berth_tenant_used / (berth_tenant_quota > 0) >= 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.tenant }} uses {{ $value | humanizePercentage }} of its quota
            {{ $labels.quota }}.

      - alert: BerthQuotaRefusal
        expr: time() - berth_tenant_last_refusal_timestamp_seconds < 900
        labels: {severity: info}
        annotations:
          summary: "The quota {{ $labels.quota }} has refused a connection of {{ $labels.tenant }}."

  - name: berth-api
    rules:
      # Probes and scrapes would drown out the requests of clients.
      - alert: BerthApiErrors
        expr: |
          sum by (job, instance) (rate(berth_api_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
          / sum by (job, instance) (rate(berth_api_requests_total{route=~"/v1/.*"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the API's requests fail."

      # Backups, adoptions, checks and measurements are slow by nature.
      - alert: BerthApiSlow
        expr: |
          histogram_quantile(0.9, sum by (job, instance, le) (rate(
            berth_api_request_duration_seconds_bucket{
              route=~"/v1/.*", route!~".*/(backups|adoptions|checks|measurements)"}[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the API's requests take over 2.5 s."

      - alert: BerthAuditTrimmed
        expr: increase(berth_api_trimmed_events_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A client has filled its share of the audit trail, which loses events."

      - alert: BerthCertificateExpiring
        expr: berth_api_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under 14 days left."
