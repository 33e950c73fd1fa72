add_library(berth_ring STATIC ring.c)
target_link_libraries(berth_ring PUBLIC berth_common PkgConfig::liburing)

# The data path, apart from the program so that tests can drive it.
add_library(berth_datapath STATIC attachment.c io_stats.c session.c throttle.c worker.c
  frontend/rnbd.c
  frontend/nbd/handshake.c frontend/nbd/negotiate.c frontend/nbd/replies.c frontend/nbd/requests.c
  frontend/nbd/server.c frontend/nbd/stream.c frontend/nbd/tls.c frontend/nbd/transmission.c
  frontend/nvme/admin.c frontend/nvme/connect.c frontend/nvme/events.c frontend/nvme/features.c
  frontend/nvme/identify.c frontend/nvme/io.c frontend/nvme/logs.c frontend/nvme/properties.c
  frontend/nvme/target.c)
target_link_libraries(berth_datapath PUBLIC berth_quota berth_ring berth_transport
                                     PRIVATE berth_auth PkgConfig::gnutls)

add_subdirectory(store)

add_library(berth_node STATIC
  options.c control/rpc/inventory.c control/volumes/attachments.c control/rpc/identity_backup.c control/state/change.c
  control/admit/rnbd_credentials.c control/listen_nbd.c control/admit/resource_grants.c control/health.c control/listen_rdma.c
  control/volumes/failures.c control/volumes/records.c control/volumes/removal.c
  control/volumes/damage.c control/state/pool_history.c control/volumes/pool_watch.c control/state/pools.c
  control/rpc/heartbeat.c control/listen_cluster.c control/rpc/move_data.c control/volumes/handover.c
  control/state/metering.c control/node.c control/volumes/open.c control/rpc/decode_changes.c control/rpc/routes.c
  control/state/schema.c control/state/sessions.c control/state/qos_settings.c control/rpc/status.c control/main_loop.c
  control/admit/nvme_queue_grants.c control/admit/nvme_credentials.c control/state/tenants.c control/rpc/usage.c control/volumes/put.c)
target_link_libraries(berth_node PUBLIC
  berth_datapath berth_store berth_auth berth_daemon berth_http_server berth_catalog_backup_file berth_model berth_quota_json)

add_executable(berth-blockd main.c)
target_link_libraries(berth-blockd PRIVATE berth_node)
berth_program(berth-blockd server 8 --manual)
