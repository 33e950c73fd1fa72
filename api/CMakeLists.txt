add_library(berth_api STATIC
  http/auth.c ops/activity.c core/qos_admission.c recovery/adopt.c catalog/adoption.c ops/attach.c rest/attachments.c catalog/audit.c
  rest/audit.c recovery/catalog_backup.c core/pool_space.c catalog/catalog.c catalog/export_import.c catalog/outbox.c core/space_accounting.c recovery/check.c catalog/check_rules.c http/etag.c
  rest/hosts.c jobs/housekeeping.c recovery/node_inventory.c http/labels.c core/lifecycle.c catalog/freshness.c listeners.c
  nodes/cluster_key.c jobs/drain.c jobs/scheduler.c ops/fanout.c jobs/failover.c jobs/heartbeat.c core/failover_target.c catalog/subscriptions.c nodes/messages.c jobs/move_copy.c ops/moves.c
  ops/node_join.c nodes/reports.c nodes/status.c core/placement.c core/node_shares.c
  ops/metering.c rest/metrics.c nodes/client.c rest/nodes.c rest/openapi.c options.c http/outcome.c core/inflight.c rest/policies.c
  core/loss.c ops/pool_abandon.c catalog/run_time.c
  rest/pools.c protocols/nbd.c protocols/nvme.c core/warnings.c
  protocols/rnbd.c core/push.c http/rate_limit.c jobs/reconciler.c http/reply.c http/request.c
  rest/routes.c catalog/schema.c http/dispatch.c rest/sessions.c core/settings.c ops/tenant_delete.c rest/tenants.c rest/tokens.c http/request_stats.c
  rest/usage.c ops/volume_create.c ops/volume_delete.c ops/volume_change.c rest/volumes.c)
target_link_libraries(berth_api PUBLIC
  berth_auth berth_catalog_backup_file berth_model berth_daemon berth_http_client berth_http_server berth_postgres berth_quota_json
  PkgConfig::gnutls)

add_executable(berth-api main.c)
target_link_libraries(berth-api PRIVATE berth_api)
berth_program(berth-api server 8 --manual)

set(contract ${PROJECT_SOURCE_DIR}/openapi.yaml)
set_source_files_properties(rest/openapi.c PROPERTIES
  OBJECT_DEPENDS ${contract} COMPILE_DEFINITIONS "OPENAPI_PATH=\"${contract}\"")
