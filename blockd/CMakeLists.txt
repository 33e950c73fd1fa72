# The data path, apart from the program so that tests can drive it.
add_library(berth_datapath STATIC attachment.c io_stats.c ring.c session.c throttle.c worker.c
  frontend/rnbd.c
  frontend/nbd/handshake.c frontend/nbd/negotiate.c frontend/nbd/replies.c frontend/nbd/requests.c
  frontend/nbd/server.c frontend/nbd/stream.c frontend/nbd/tls.c frontend/nbd/transmission.c
  store/file_copier.c store/file_fill.c store/file_list.c store/file_mapper.c store/file_pool.c
  store/file_space.c store/file_store.c store/measure.c)
target_link_libraries(berth_datapath PUBLIC berth_quota berth_transport PkgConfig::liburing
                                     PRIVATE PkgConfig::gnutls)

add_library(berth_node STATIC
  options.c control/adoption.c control/attachments.c control/backup.c control/change.c
  control/credentials.c control/exports.c control/grants.c control/health.c control/listeners.c
  control/metering.c control/node.c control/open_volumes.c control/puts.c control/routes.c
  control/schema.c control/sessions.c control/settings.c control/status.c control/supervision.c
  control/tenants.c control/usage.c control/volumes.c)
target_link_libraries(berth_node PUBLIC
  berth_datapath berth_auth berth_daemon berth_http_server berth_quota_json berth_sqlite)

add_executable(berth-blockd main.c)
target_link_libraries(berth-blockd PRIVATE berth_node)
berth_program(berth-blockd server 8 --manual)
