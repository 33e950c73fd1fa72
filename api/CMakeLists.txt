add_library(berth_api STATIC
  access.c activity.c admission.c adoption.c adoption_script.c attach.c attachments.c audit.c
  audit_query.c backup.c capacity.c catalog.c catalog_copy.c changes.c charges.c check.c check_rules.c etag.c
  hosts.c housekeeping.c inventory.c labels.c lifecycle.c lineage.c listeners.c
  cluster_key.c drain.c duties.c fanout.c handover.c heartbeat.c heirs.c holders.c messages.c mover.c moves.c
  node_join.c node_records.c node_status.c placement.c shares.c
  metering.c metrics.c node_client.c nodes.c openapi.c options.c outcome.c owners.c policies.c
  loss.c pool_abandon.c run_time.c
  pools.c protocol_nbd.c protocol_nvme.c nvme_wait.c
  protocol_rnbd.c push.c rate_limit.c reconciler.c reply.c request.c
  routes.c schema.c serve.c sessions.c settings.c tenant_delete.c tenants.c tokens.c traffic.c
  usage.c volume_create.c volume_delete.c volume_update.c volumes.c)
target_link_libraries(berth_api PUBLIC
  berth_auth berth_catalog_backup_file berth_model berth_daemon berth_http_client berth_http_server berth_postgres berth_quota_json
  PkgConfig::gnutls)

add_executable(berth-api main.c)
target_link_libraries(berth-api PRIVATE berth_api)
berth_program(berth-api server 8 --manual)

set(contract ${PROJECT_SOURCE_DIR}/openapi.yaml)
set_source_files_properties(openapi.c PROPERTIES
  OBJECT_DEPENDS ${contract} COMPILE_DEFINITIONS "OPENAPI_PATH=\"${contract}\"")
