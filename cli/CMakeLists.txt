add_library(berth_cli STATIC
  attach.c audit.c background.c backup.c check.c completion.c config.c daemon.c dev.c dev_layout.c
  help.c host.c labels.c manual.c move.c node.c options.c policy.c pool.c progress.c qos.c request.c
  session.c snapshot.c table.c tenant.c tenant_reports.c terminal.c token.c top.c volume.c whole_file.c
  doctor/api.c doctor/doctor.c doctor/isolation.c doctor/pool.c doctor/rdma.c doctor/system.c
  image/blocks.c image/export.c image/format.c image/import.c image/qcow.c image/qemu.c
  image/source.c image/transfer.c
  setup/authority.c setup/config_draft.c setup/files.c setup/init.c setup/join.c setup/lvm.c)
target_link_libraries(berth_cli PUBLIC berth_config berth_host
                                PRIVATE berth_auth PkgConfig::blkid PkgConfig::gnutls PkgConfig::libsystemd)

set(deploy ${PROJECT_SOURCE_DIR}/deploy)
file(GLOB templates ${deploy}/config/*.conf ${deploy}/host/*.conf)
set_source_files_properties(setup/files.c PROPERTIES
  OBJECT_DEPENDS "${templates}" COMPILE_DEFINITIONS "DEPLOY_PATH=\"${deploy}\"")

add_executable(berthctl main.c)
target_link_libraries(berthctl PRIVATE berth_cli)
berth_program(berthctl cli 1 manual)

set(completions ${PROJECT_BINARY_DIR}/share/bash-completion/completions)
add_custom_command(TARGET berthctl POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E make_directory ${completions}
  COMMAND berthctl completion > ${completions}/berthctl
  BYPRODUCTS ${completions}/berthctl)
install(FILES ${completions}/berthctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT cli)
