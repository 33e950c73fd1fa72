add_library(berth_ring STATIC ring.c)
target_link_libraries(berth_ring PUBLIC berth_common PkgConfig::liburing)

# The data path, apart from the program so that tests can drive it.
add_library(berth_datapath STATIC attachment.c io_slices.c io_space.c io_stats.c load.c session.c
  throttle.c worker.c frontend/rnbd.c
  frontend/sockets/channel.c frontend/sockets/server.c frontend/sockets/stream.c
  frontend/nbd/buffers.c frontend/nbd/handshake.c frontend/nbd/negotiate.c frontend/nbd/replies.c
  frontend/nbd/requests.c frontend/nbd/server.c frontend/nbd/tls.c frontend/nbd/transmission.c
  frontend/nvme/admin.c frontend/nvme/connect.c frontend/nvme/controllers.c frontend/nvme/events.c
  frontend/nvme/features.c frontend/nvme/identify.c frontend/nvme/io.c frontend/nvme/logs.c
  frontend/nvme/properties.c frontend/nvme/stale_writes.c frontend/nvme/target.c
  frontend/nvme_tcp/negotiate.c frontend/nvme_tcp/pdu.c frontend/nvme_tcp/queue.c
  frontend/nvme_tcp/receive.c frontend/nvme_tcp/send.c frontend/nvme_tcp/server.c
  frontend/nvme_tcp/sessions.c frontend/nvme_tcp/slots.c)
target_link_libraries(berth_datapath PUBLIC berth_guard berth_quota berth_ring berth_transport
                                     PRIVATE berth_auth PkgConfig::gnutls PkgConfig::libisal)

add_subdirectory(store)

add_library(berth_node_options STATIC cpu_list.c options.c)
target_link_libraries(berth_node_options PUBLIC berth_auth berth_daemon berth_datapath berth_model berth_store)

add_subdirectory(control)

add_executable(berth-blockd main.c)
target_link_libraries(berth-blockd PRIVATE berth_node)
berth_program(berth-blockd server 8 --manual)
