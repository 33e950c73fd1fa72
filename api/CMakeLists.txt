# berth_api_layer(NAME USES LIBRARY... SOURCES FILE...) makes the library berth_api_NAME of the folder
# NAME. tests/tools/layers.py checks that no layer uses one that comes after it here.
function(berth_api_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;SOURCES")
  list(TRANSFORM layer_SOURCES PREPEND ${name}/)
  add_library(berth_api_${name} STATIC ${layer_SOURCES})
  target_link_libraries(berth_api_${name} PUBLIC ${layer_USES})
endfunction()

# All SQL.
berth_api_layer(catalog USES berth_catalog_backup_file berth_model berth_postgres SOURCES
  attachments.c audit.c audit_usage.c catalog.c copies/backup.c copies/export_import.c freshness.c
  header.c hosts.c inventory.c metering.c moves.c nodes.c outbox.c party.c policies.c
  pool_settings.c pools.c reservations.c run_time.c schema.c sessions.c shares.c sql/adoption.c
  sql/query.c sql/table.c subscriptions.c tenant_defaults.c tenants.c tokens.c views/check_rules.c
  views/chores.c views/failover_groups.c views/statistics.c volume_health.c volumes.c)

# Calls to storage nodes, and what they report.
berth_api_layer(nodes USES berth_api_catalog berth_http_client berth_pinned_key SOURCES
  client.c cluster_key.c messages.c reports.c shared_call.c status.c)

# What differs between RNBD, NVMe and NBD.
berth_api_layer(protocols USES berth_api_nodes berth_auth SOURCES
  driver.c fit.c nbd.c nvme.c rnbd.c)

# The rules and the steps that operations and jobs share.
berth_api_layer(core USES berth_api_nodes SOURCES
  audit_trim.c callers.c catalog_share.c failover.c failover_target.c inflight.c lifecycle.c loss.c
  move_steps.c node_shares.c op.c
  placement.c pool_space.c push.c qos_admission.c service.c session_slots.c settings.c
  space_accounting.c volume_rules.c warnings.c)

# What can be asked of the service, without HTTP.
berth_api_layer(ops USES berth_api_core berth_api_protocols berth_auth SOURCES
  activity.c attach.c auto_protocol.c credentials.c detach.c fanout.c hosts.c metering.c moves.c
  node_join.c nodes.c policies.c pools.c readiness.c tenant_defaults.c tenants.c tokens.c
  volume_change.c volume_create.c volume_delete.c workers.c)

# Backups, adoptions and checks.
berth_api_layer(recovery USES berth_api_ops SOURCES
  adopt.c catalog_backup.c check.c node_inventory.c)

# What the service does by itself.
berth_api_layer(jobs USES berth_api_ops SOURCES
  drain.c failover.c heartbeat.c housekeeping.c move_copy.c reconciler.c scheduler.c)

# What happens to every request.
berth_api_layer(http USES berth_api_ops berth_http_server PkgConfig::gnutls SOURCES
  admission.c audit_queue.c auth.c dispatch.c etag.c outcome.c parameters.c rate_limit.c reply.c
  request.c request_stats.c statuses.c)

# The routes and their handlers.
berth_api_layer(rest USES berth_api_http berth_api_recovery SOURCES
  attachments.c audit.c hosts.c io_metrics.c maintenance.c metrics.c nodes.c openapi.c policies.c
  pools.c routes.c sessions.c tenant_defaults.c tenants.c tokens.c usage.c volumes.c)

add_library(berth_api STATIC listeners.c options.c)
target_link_libraries(berth_api PUBLIC berth_api_jobs berth_api_rest berth_daemon)

add_executable(berth-api main.c)
target_link_libraries(berth-api PRIVATE berth_api)
berth_program(berth-api server 8 --manual)

file(GLOB schemas CONFIGURE_DEPENDS catalog/schema/*.sql)
berth_embed(catalog/schema.c ${schemas})
berth_embed(rest/openapi.c ${PROJECT_SOURCE_DIR}/openapi.yaml)
