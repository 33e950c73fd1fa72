pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# berth_unit_test(NAME LIBRARY...) builds unit/test_NAME.c and registers it with CTest.
function(berth_unit_test name)
  add_executable(test_${name} unit/test_${name}.c)
  target_link_libraries(test_${name} PRIVATE PkgConfig::cmocka ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

berth_unit_test(common berth_common)
berth_unit_test(http_client berth_http_client)
berth_unit_test(jobs berth_common)
berth_unit_test(host_drivers berth_cli_core berth_host_drivers)
berth_unit_test(rnbd_errors berth_host_drivers)
berth_unit_test(quota berth_quota)
berth_unit_test(shares berth_quota)
add_library(berth_world STATIC unit/world.c)
target_link_libraries(berth_world PUBLIC berth_quota PkgConfig::cmocka m)
berth_unit_test(scheduler berth_world)
berth_unit_test(scheduler_laws berth_world)
set_tests_properties(scheduler_laws PROPERTIES LABELS one_thread)
berth_unit_test(windows berth_quota m)
target_sources(test_windows PRIVATE unit/queueing.c)
set_tests_properties(windows PROPERTIES LABELS one_thread)
berth_unit_test(io_stats berth_datapath)
berth_unit_test(sqlite berth_sqlite)
berth_unit_test(attachment berth_datapath)
berth_unit_test(nvme_controllers berth_datapath)
berth_unit_test(credential berth_auth)
berth_unit_test(ring berth_ring)
berth_unit_test(file_store berth_store)
berth_unit_test(disk_pool berth_store)
berth_unit_test(pool_types berth_store)
berth_unit_test(space_guard berth_guard)
berth_unit_test(transport berth_transport)
add_library(berth_rig OBJECT unit/rig.c)
target_link_libraries(berth_rig PUBLIC berth_api_recovery PkgConfig::cmocka -Wl,--wrap=http_client_call)
berth_unit_test(administration berth_rig)
berth_unit_test(operations berth_rig)
berth_unit_test(records berth_rig)
berth_unit_test(turns berth_api_core)

add_executable(rnbd-probe tools/load.c tools/misbehave.c tools/probe.c)
target_link_libraries(rnbd-probe PRIVATE berth_common berth_transport PkgConfig::librdmacm)

add_executable(nvme-probe tools/nvme_probe.c)
target_link_libraries(nvme-probe PRIVATE berth_common berth_transport PkgConfig::librdmacm)

add_executable(qos-decisions bench/decisions.c)
target_link_libraries(qos-decisions PRIVATE berth_quota)

add_executable(disk-scale bench/disk_scale.c)
target_link_libraries(disk-scale PRIVATE berth_disk)

add_library(null_client STATIC bench/null_client.c bench/null_device.c)
target_link_libraries(null_client PUBLIC berth_datapath berth_store PkgConfig::librdmacm)
foreach(name request store)
  add_executable(${name}-path bench/${name}_path.c)
  target_link_libraries(${name}-path PRIVATE null_client)
  set_property(TARGET ${name}-path PROPERTY WHOLE_PROGRAM ON)
endforeach()

# Not optimised as a whole program, where --wrap has no effect.
add_executable(blockd-without-store bench/no_store.c ../blockd/main.c)
target_link_libraries(blockd-without-store PRIVATE berth_node -Wl,--wrap=disk_open_store)

add_library(crash MODULE tools/crash.c)
target_link_libraries(crash PRIVATE ${CMAKE_DL_LIBS})
add_library(clock MODULE tools/clock.c)
add_library(no_space MODULE tools/no_space.c)

# For the tests' own gRPC client.
add_custom_command(OUTPUT csi.descriptors DEPENDS ../host/csi/csi.proto
  COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR}/host/csi -ocsi.descriptors csi.proto)
add_custom_target(csi_descriptors ALL DEPENDS csi.descriptors)

add_subdirectory(disk)
add_subdirectory(fuzz)
