# Each library may use only those above it.
add_library(berth_cli_output STATIC output/file.c output/progress.c output/table.c output/terminal.c)
target_link_libraries(berth_cli_output PUBLIC berth_client)

add_library(berth_cli_core STATIC
  core/completion.c core/config.c core/help.c core/manual.c core/options.c core/request.c core/wait.c)
target_link_libraries(berth_cli_core PUBLIC berth_cli_output berth_config)

add_library(berth_cli_image STATIC
  image/blocks.c image/export.c image/format.c image/import.c image/qcow.c image/qemu.c
  image/source.c image/transfer.c)
target_link_libraries(berth_cli_image PUBLIC berth_cli_core berth_host_drivers PRIVATE PkgConfig::blkid)

add_library(berth_cli_disk STATIC
  disk/check.c disk/contents.c disk/extract.c disk/format.c disk/format_command.c disk/node_user.c
  disk/offline.c disk/path.c disk/signatures.c)
target_link_libraries(berth_cli_disk PUBLIC berth_cli_core berth_disk PRIVATE PkgConfig::blkid)

# The commands that install, check and try out Berth on this machine.
add_library(berth_cli_setup STATIC
  dev/child_daemon.c dev/dev.c dev/layout.c
  doctor/api.c doctor/cards.c doctor/disk_pool.c doctor/doctor.c doctor/isolation.c doctor/pool.c doctor/rdma.c
  doctor/system.c
  doctor/fabric.c doctor/mtu.c doctor/nvme.c doctor/pfc.c doctor/ports.c doctor/rdma_core.c
  setup/ca.c setup/config_draft.c setup/device_access.c setup/disk.c setup/files.c setup/init.c
  setup/join.c setup/lvm.c setup/pool_setting.c)
target_link_libraries(berth_cli_setup PUBLIC berth_cli_disk
                      PRIVATE berth_auth berth_host_drivers PkgConfig::gnutls PkgConfig::libsystemd
                              PkgConfig::libibverbs)

add_library(berth_cli STATIC
  commands/audit.c commands/catalog_backup.c commands/check.c commands/host.c commands/label_options.c
  commands/move.c commands/node.c commands/policy.c commands/pool.c commands/qos_options.c
  commands/session.c commands/snapshot.c commands/tenant.c commands/tenant_reports.c commands/token.c
  commands/top.c commands/volume.c commands/volume_attach.c)
target_link_libraries(berth_cli PUBLIC berth_cli_disk berth_cli_image berth_host)

add_library(berth_cli_bench STATIC
  bench/command.c bench/contents.c bench/load.c bench/machine.c bench/measure.c bench/modes.c
  bench/report.c bench/scratch.c bench/session.c)
target_link_libraries(berth_cli_bench PUBLIC berth_cli PRIVATE PkgConfig::liburing)

set(deploy ${PROJECT_SOURCE_DIR}/deploy)
file(GLOB templates ${deploy}/config/*.conf ${deploy}/host/*.conf)
berth_embed(setup/files.c ${templates})

add_executable(berthctl main.c)
target_link_libraries(berthctl PRIVATE berth_cli berth_cli_bench berth_cli_setup)
berth_program(berthctl cli 1 manual)

set(completions ${PROJECT_BINARY_DIR}/share/bash-completion/completions)
add_custom_command(TARGET berthctl POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E make_directory ${completions}
  COMMAND berthctl completion > ${completions}/berthctl
  BYPRODUCTS ${completions}/berthctl)
install(FILES ${completions}/berthctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT cli)
