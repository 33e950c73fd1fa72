add_library(berth_host STATIC attachment.c disk.c export.c kernel_nbd.c mapping.c module.c rnbd.c
                              rnbd_mapping.c run_state.c sysfs.c)
target_link_libraries(berth_host PUBLIC berth_client PkgConfig::libnbd
                                 PRIVATE PkgConfig::libnl-genl-3.0)
