add_executable(berthctl attach.c daemon.c dev.c dev_layout.c help.c host.c inventory.c main.c
  options.c policy.c pool.c qos.c request.c table.c tenant.c terminal.c token.c volume.c
  image/export.c image/import.c image/progress.c image/source.c image/transfer.c)
target_link_libraries(berthctl PRIVATE berth_host)
