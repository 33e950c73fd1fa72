# Each library may use only those above it.
add_library(berth_host_linux STATIC
  linux/block_device.c linux/dm.c linux/modprobe.c linux/multipath.c linux/run_state.c linux/sysfs.c
  linux/kernel.c linux/rdma_ports.c linux/tlshd.c linux/traffic_class.c)
target_link_libraries(berth_host_linux PUBLIC berth_common PkgConfig::jansson
                                       PRIVATE PkgConfig::libnl-genl-3.0)

add_library(berth_host_drivers STATIC
  drivers/api_attachment.c drivers/driver.c drivers/path_recovery.c
  drivers/nbd_paths.c drivers/nvme_paths.c drivers/rnbd_paths.c
  drivers/nbd.c drivers/nbd_connect.c drivers/nbd_netlink.c
  drivers/nvme.c drivers/nvme_fabrics.c drivers/nvme_features.c drivers/nvme_keys.c
  drivers/rnbd.c drivers/rnbd_fused_reads.c drivers/rnbd_recovery.c drivers/rnbd_sysfs.c)
target_link_libraries(berth_host_drivers PUBLIC berth_client berth_host_linux berth_protocols
                                                PkgConfig::libkeyutils PkgConfig::libnbd
                                         PRIVATE berth_auth PkgConfig::libnl-genl-3.0)

add_library(berth_host STATIC abilities.c devices.c mapping.c)
target_link_libraries(berth_host PUBLIC berth_host_drivers)

add_library(berth_agent STATIC
  agent/ability_report.c agent/api_calls.c agent/options.c agent/path_monitor.c
  agent/port_defaults.c agent/reconciler.c)
target_link_libraries(berth_agent PUBLIC berth_daemon berth_host)

add_executable(berth-agent agent/main.c)
target_link_libraries(berth-agent PRIVATE berth_agent)
berth_program(berth-agent host 8 --manual)

add_subdirectory(csi)
