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
  options.c control/adoption.c control/attachments.c control/backup.c control/change.c
  control/credentials.c control/exports.c control/grants.c control/health.c control/listeners.c
  control/failures.c control/volume_records.c control/volume_removal.c
  control/damage.c control/pool_history.c control/pool_watch.c control/pools.c
  control/demand.c control/membership.c control/parcels.c control/releases.c
  control/metering.c control/node.c control/open_volumes.c control/puts.c control/routes.c
  control/schema.c control/sessions.c control/settings.c control/status.c control/supervision.c
  control/queue_grants.c control/subsystems.c control/tenants.c control/usage.c control/volumes.c)
target_link_libraries(berth_node PUBLIC
  berth_datapath berth_store berth_auth berth_daemon berth_http_server berth_catalog_backup_file berth_model berth_quota_json)

add_executable(berth-blockd main.c)
target_link_libraries(berth-blockd PRIVATE berth_node)
berth_program(berth-blockd server 8 --manual)
