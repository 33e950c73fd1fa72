add_library(berth_host STATIC attachment.c devices.c disk.c dm.c export.c kernel_nbd.c mapping.c
                              module.c nvme.c nvme_mapping.c rnbd.c rnbd_mapping.c run_state.c stack.c sysfs.c)
target_link_libraries(berth_host PUBLIC berth_client berth_names PkgConfig::libnbd
                                 PRIVATE PkgConfig::libnl-genl-3.0)

add_library(berth_agent STATIC
  agent/api.c agent/guard.c agent/job.c agent/keeper.c agent/options.c agent/reconnector.c)
target_link_libraries(berth_agent PUBLIC berth_daemon berth_host)

add_executable(berth-agent agent/main.c)
target_link_libraries(berth-agent PRIVATE berth_agent)
berth_program(berth-agent host 8 --manual)

add_subdirectory(csi)
