add_subdirectory(disk/engine)

add_library(berth_guard STATIC guard/census.c guard/claims.c guard/floors.c guard/guard.c)
target_link_libraries(berth_guard PUBLIC berth_common)

add_library(berth_store STATIC backing.c copier.c copy.c entries.c extent_thread.c measure.c
  missing_pool.c pool_types.c suffixes.c
  ceph/type.c
  disk/copy.c disk/open.c disk/pool.c disk/type.c
  file/copy.c file/copy_store.c file/extents.c file/list.c file/pool.c file/prober.c
  file/promises.c
  file/release.c file/rivals.c file/space.c file/store.c file/sync.c file/type.c file/usage.c)
target_link_libraries(berth_store PUBLIC berth_disk berth_guard berth_quota berth_ring)

# Only Ceph's headers are needed to build. Its libraries are loaded when the first pool is opened.
find_path(LIBRBD_INCLUDE_DIR rbd/librbd.h)
if(LIBRBD_INCLUDE_DIR)
  target_sources(berth_store PRIVATE ceph/connection.c ceph/copy.c ceph/image.c ceph/io.c
    ceph/library.c ceph/list.c ceph/ownership.c ceph/pool.c ceph/settings.c ceph/space.c
    ceph/trash.c ceph/volume.c)
  target_link_libraries(berth_store PRIVATE PkgConfig::jansson ${CMAKE_DL_LIBS})
  # Never linked. It is built so that the compiler and the linter check it.
  add_library(berth_without_ceph OBJECT ceph/absent.c)
  target_link_libraries(berth_without_ceph PRIVATE berth_common)
else()
  target_sources(berth_store PRIVATE ceph/absent.c)
endif()
