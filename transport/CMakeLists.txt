add_library(berth_transport STATIC
  abilities.c address.c handshake.c locality.c nvme_capsule.c request.c verbs.c
  client/call.c client/client.c client/connect.c client/queues.c
  server/backlog.c server/budget.c server/chain.c server/cm.c server/device.c server/listener.c
  server/path.c server/poller.c server/server.c server/session.c server/slow_accept.c
  server/teardown.c
  server/nvme_rdma/accept.c server/nvme_rdma/admit.c
  server/nvme_rdma/protocol.c server/nvme_rdma/receive.c server/nvme_rdma/send.c
  server/nvme_rdma/slots.c
  server/rtrs/accept.c server/rtrs/admit.c server/rtrs/chunks.c server/rtrs/protocol.c
  server/rtrs/queues.c server/rtrs/receive.c server/rtrs/send.c)
target_link_libraries(berth_transport PRIVATE berth_common PkgConfig::librdmacm PkgConfig::libibverbs
                                      PkgConfig::numa)

# For other projects: one object with what it needs of common/, in which only rtrs_* is visible.
set(archive ${CMAKE_CURRENT_BINARY_DIR}/libberth-transport.a)
add_custom_command(OUTPUT ${archive} DEPENDS berth_transport berth_common
  COMMAND ${CMAKE_LINKER} -r -o rtrs.o --whole-archive $<TARGET_FILE:berth_transport>
          --no-whole-archive $<TARGET_FILE:berth_common>
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=rtrs_*
          --remove-section=.gnu.lto_* --remove-section=.gnu.debuglto_* rtrs.o
  COMMAND ${CMAKE_AR} rcs ${archive} rtrs.o
  VERBATIM)
add_custom_target(berth_transport_archive ALL DEPENDS ${archive})
configure_file(berth-transport.pc.in berth-transport.pc @ONLY)

install(FILES ${archive} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT dev)
install(FILES rtrs.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/berth COMPONENT dev)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/berth-transport.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT dev)
install(FILES example/echo.c DESTINATION ${CMAKE_INSTALL_DATADIR}/berth/examples COMPONENT dev)

# Compiled so that it is linted and kept up to date.
configure_file(rtrs.h include/berth/rtrs.h COPYONLY)
add_library(berth_transport_example OBJECT example/echo.c)
target_include_directories(berth_transport_example PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
