/* librados and librbd, loaded at run time so that a server without Ceph need not install them. */
#pragma once

#include <rbd/librbd.h>

#include "common/error.h"

// clang-format off
#define CEPH_FUNCTIONS(each) \
    each(rados_aio_cancel) each(rados_aio_create_completion2) \
    each(rados_aio_get_return_value) each(rados_aio_is_complete) \
    each(rados_aio_release) each(rados_aio_write_op_operate) \
    each(rados_blocklist_add) each(rados_buffer_free) \
    each(rados_cluster_fsid) each(rados_conf_read_file) \
    each(rados_conf_set) each(rados_connect) \
    each(rados_create) each(rados_create_write_op) \
    each(rados_getaddrs) each(rados_getxattr) \
    each(rados_ioctx_create) each(rados_ioctx_destroy) \
    each(rados_ioctx_get_id) each(rados_ioctx_get_pool_name) \
    each(rados_mon_command) each(rados_release_write_op) \
    each(rados_set_pool_full_try) each(rados_shutdown) \
    each(rados_stat) each(rados_wait_for_latest_osdmap) \
    each(rados_write_op_cmpxattr) each(rados_write_op_create) \
    each(rados_write_op_operate) each(rados_write_op_remove) \
    each(rados_write_op_setxattr) each(rbd_aio_create_completion) \
    each(rbd_aio_flush) each(rbd_aio_get_return_value) \
    each(rbd_aio_read) each(rbd_aio_release) \
    each(rbd_aio_write) each(rbd_aio_write_zeroes) \
    each(rbd_clone3) each(rbd_close) \
    each(rbd_config_image_list) each(rbd_config_image_list_cleanup) \
    each(rbd_config_pool_list) each(rbd_config_pool_list_cleanup) \
    each(rbd_create4) each(rbd_diff_iterate2) \
    each(rbd_flatten_with_progress) each(rbd_get_features) \
    each(rbd_get_overlap) each(rbd_get_parent) \
    each(rbd_get_size) each(rbd_image_options_create) \
    each(rbd_image_options_destroy) each(rbd_image_options_set_uint64) \
    each(rbd_image_spec_list_cleanup) each(rbd_linked_image_spec_cleanup) \
    each(rbd_list2) each(rbd_lock_acquire) \
    each(rbd_lock_break) each(rbd_lock_get_owners) \
    each(rbd_lock_get_owners_cleanup) each(rbd_metadata_get) \
    each(rbd_metadata_set) each(rbd_open) \
    each(rbd_open_by_id) each(rbd_open_by_id_read_only) \
    each(rbd_open_read_only) each(rbd_rebuild_object_map) \
    each(rbd_remove) each(rbd_rename) \
    each(rbd_resize2) each(rbd_snap_create) \
    each(rbd_snap_list) each(rbd_snap_remove) \
    each(rbd_snap_spec_cleanup) each(rbd_trash_list) \
    each(rbd_trash_list_cleanup) each(rbd_trash_move) \
    each(rbd_trash_remove) each(rbd_update_features) \
    each(rbd_update_unwatch) each(rbd_update_watch)
// clang-format on

#define CEPH_POINTER(name) typeof(name) *(name);

extern struct ceph_library {
    CEPH_FUNCTIONS(CEPH_POINTER)
} ceph;

/* Fills in `ceph`. Call it before any thread calls Ceph. */
int ceph_library_load(struct error *error);
