# The data path, apart from the program so that tests can drive it.
add_library(berth_datapath STATIC attachment.c io_stats.c ring.c session.c throttle.c worker.c
  frontend/rnbd.c
  frontend/nbd/handshake.c frontend/nbd/negotiate.c frontend/nbd/replies.c frontend/nbd/requests.c
  frontend/nbd/server.c frontend/nbd/stream.c frontend/nbd/tls.c frontend/nbd/transmission.c
  frontend/nvme/admin.c frontend/nvme/connect.c frontend/nvme/events.c frontend/nvme/features.c
  frontend/nvme/identify.c frontend/nvme/io.c frontend/nvme/logs.c frontend/nvme/properties.c
  frontend/nvme/target.c
  store/backing.c store/blocking.c store/entries.c store/file_copier.c store/file_fill.c store/file_list.c store/mapper.c store/file_pool.c
  store/file_space.c store/file_store.c store/file_sync.c store/measure.c store/missing_pool.c)
target_link_libraries(berth_datapath PUBLIC berth_quota berth_transport PkgConfig::liburing
                                     PRIVATE berth_auth PkgConfig::gnutls)

# Only the headers are needed: the libraries are loaded once a pool asks for them.
find_path(LIBRBD_INCLUDE_DIR rbd/librbd.h)
if(LIBRBD_INCLUDE_DIR)
  target_sources(berth_datapath PRIVATE store/ceph/fill.c store/ceph/image.c store/ceph/io.c
    store/ceph/library.c store/ceph/link.c store/ceph/pool.c store/ceph/settings.c
    store/ceph/space.c store/ceph/tenure.c store/ceph/trash.c store/ceph/volume.c)
  target_link_libraries(berth_datapath PRIVATE PkgConfig::jansson ${CMAKE_DL_LIBS})
  # Linked nowhere, so that the compiler and the linter see it.
  add_library(berth_without_ceph OBJECT store/ceph/absent.c)
  target_link_libraries(berth_without_ceph PRIVATE berth_common)
else()
  target_sources(berth_datapath PRIVATE store/ceph/absent.c)
endif()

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
  berth_datapath berth_auth berth_daemon berth_http_server berth_catalog_backup_file berth_model berth_quota_json)

add_executable(berth-blockd main.c)
target_link_libraries(berth-blockd PRIVATE berth_node)
berth_program(berth-blockd server 8 --manual)
