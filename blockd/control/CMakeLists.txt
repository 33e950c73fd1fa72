# The layers of the node's control, lowest first. A library calls only those that it links.
add_library(berth_node_state STATIC state/change.c state/grants.c state/holdings.c
  state/metering.c state/pool_history.c state/pool_space.c state/pools.c state/qos_settings.c
  state/schema.c state/sessions.c state/tenants.c state/workers.c)
target_link_libraries(berth_node_state PUBLIC berth_http_server berth_node_options berth_quota_json
  berth_sqlite)

add_library(berth_node_volumes STATIC volumes/attachments.c volumes/damage.c volumes/failures.c
  volumes/handover.c volumes/open.c volumes/pool_watch.c volumes/put.c volumes/records.c
  volumes/removal.c)
target_link_libraries(berth_node_volumes PUBLIC berth_node_state)

add_library(berth_node_admit STATIC admit/credentials.c admit/nvme_credentials.c
  admit/nvme_admission.c admit/nvme_queue_grants.c
  admit/resource_grants.c admit/rnbd_credentials.c)
target_link_libraries(berth_node_admit PUBLIC berth_node_state)

add_library(berth_node_listen STATIC listen_cluster.c listen_nbd.c listen_nvme_rdma.c
  listen_nvme_tcp.c listen_rdma.c listen_rnbd.c rdma_ports.c)
target_link_libraries(berth_node_listen PUBLIC berth_node_admit)

add_library(berth_node_rpc STATIC rpc/decode_changes.c rpc/errors.c rpc/heartbeat.c
  rpc/identity_backup.c rpc/inventory.c rpc/log_subject.c rpc/membership.c rpc/metering.c
  rpc/move_data.c rpc/routes.c rpc/status.c rpc/usage.c)
target_link_libraries(berth_node_rpc PUBLIC berth_catalog_backup_file berth_node_listen
  berth_node_volumes)

add_library(berth_node STATIC health.c main_loop.c node.c)
target_link_libraries(berth_node PUBLIC berth_node_rpc)
