add_library(berth_transport STATIC
  address.c handshake.c request.c verbs.c
  client/call.c client/client.c client/connect.c client/queues.c
  server/accept.c server/admit.c server/budget.c server/chunks.c server/device.c server/listener.c
  server/path.c server/poller.c server/receive.c server/send.c server/server.c server/session.c server/teardown.c)
target_link_libraries(berth_transport PRIVATE berth_common PkgConfig::librdmacm PkgConfig::libibverbs)
