add_library(berth_cli STATIC
  attach.c audit.c background.c backup.c check.c completion.c config.c daemon.c dev.c dev_layout.c
  help.c host.c inventory.c labels.c manual.c options.c policy.c pool.c progress.c qos.c request.c
  snapshot.c table.c tenant.c tenant_reports.c terminal.c token.c top.c volume.c whole_file.c
  image/export.c image/import.c image/source.c image/transfer.c)
target_link_libraries(berth_cli PUBLIC berth_config berth_host)

add_executable(berthctl main.c)
target_link_libraries(berthctl PRIVATE berth_cli)

set(manuals ${PROJECT_BINARY_DIR}/share/man/man1)
set(completions ${PROJECT_BINARY_DIR}/share/bash-completion/completions)
add_custom_command(TARGET berthctl POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E make_directory ${manuals} ${completions}
  COMMAND berthctl manual > ${manuals}/berthctl.1
  COMMAND berthctl completion > ${completions}/berthctl
  BYPRODUCTS ${manuals}/berthctl.1 ${completions}/berthctl)
