find_program(PROTOC_C protoc-c REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${generated}/csi.pb-c.c ${generated}/csi.pb-c.h
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=${generated} csi.proto
  DEPENDS csi.proto)

add_library(berth_grpc STATIC grpc/connection.c grpc/server.c)
target_link_libraries(berth_grpc PUBLIC berth_common PRIVATE PkgConfig::libnghttp2)

add_library(berth_csi STATIC ${generated}/csi.pb-c.c
  call.c capability.c handle.c health.c identity.c methods.c options.c
  controller/create.c controller/listing.c controller/naming.c controller/parameters.c
  controller/publish.c controller/snapshots.c controller/tenant.c controller/volumes.c
  node/dm_wrapper.c node/embedded_agent.c node/expand.c node/filesystem.c node/mount_flags.c
  node/mounts.c node/publish.c node/read_only.c node/request.c node/scratch.c node/stage.c
  node/staging.c node/stats.c node/utab.c)
target_include_directories(berth_csi SYSTEM PUBLIC ${generated})
target_link_libraries(berth_csi PUBLIC berth_agent berth_grpc PkgConfig::libprotobuf-c
                                PRIVATE PkgConfig::blkid PkgConfig::gnutls PkgConfig::mount)

add_executable(berth-csi main.c)
target_link_libraries(berth-csi PRIVATE berth_csi)
berth_program(berth-csi csi 8 --manual)
