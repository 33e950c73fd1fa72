add_library(berth_host STATIC attachment.c disk.c mapping.c rnbd.c run_state.c sysfs.c)
target_link_libraries(berth_host PUBLIC berth_client)
