/* The settings of librados and librbd that Berth's correctness depends on. From weakest to
 * strongest, a value comes from ceph.conf or the monitors, from the client, from `rbd config pool`,
 * or from the image. */
#include <stdio.h>
#include <string.h>

#include "blockd/store/ceph/internal.h"
#include "common/log.h"

enum {
    OPTIONS_MAX = 512
};

static const struct setting {
    const char *name, *value;
    bool is_pinned; /* stored in each image too */
} settings[] = {
    {"rbd_cache", "false", true},
    {"rbd_plugins", "", true}, /* plugins are caches too */
    {"rbd_non_blocking_aio", "true", true},
    {"rbd_disable_zero_copy_writes", "true", true}, /* a buffer is reused once its IO has ended */
    /* Berth has already blocklisted the client, and librbd would shorten that entry to an hour. */
    {"rbd_blocklist_on_break_lock", "false", true},
    {"rbd_clone_copy_on_read", "false", true},
    {"rbd_io_scheduler", "none", false}, /* the clients have merged what they could */
    {"rbd_skip_partial_discard", "false", false},
    /* trash.c copes with a pool that overrides these two. */
    {"rbd_move_to_trash_on_remove", "false", false},
    {"rbd_move_parent_to_trash_on_remove", "true", false},
    /* All images share these budgets, so IO that waits for one part of Ceph would block all other
     * IO. Each volume's IO is already bounded before it gets here. */
    {"objecter_inflight_ops", "0", false},
    {"objecter_inflight_op_bytes", "0", false},
    {"rados_osd_op_timeout", "0", false}, /* a write that has timed out can still land */
    {"rados_mon_op_timeout", "10", false},
    {"client_mount_timeout", "10", false},
};

int ceph_settings_apply(rados_t cluster, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(settings); i++) {
        if (ceph.rados_conf_set(cluster, settings[i].name, settings[i].value) < 0)
            return error_set(error, -EINVAL, "this librbd does not take the setting %s",
                             settings[i].name);
    }
    return 0;
}

rbd_image_options_t ceph_settings_for_new_image(void)
{
    static const uint64_t choices[][2] = {
        {RBD_IMAGE_OPTION_FORMAT, 2},
        {RBD_IMAGE_OPTION_FEATURES, RBD_FEATURE_LAYERING | RBD_FEATURE_EXCLUSIVE_LOCK |
                                        CEPH_OBJECT_MAP_FEATURES | RBD_FEATURE_DEEP_FLATTEN},
        {RBD_IMAGE_OPTION_ORDER, CEPH_OBJECT_ORDER},
        {RBD_IMAGE_OPTION_STRIPE_UNIT, CEPH_OBJECT_BYTES},
        {RBD_IMAGE_OPTION_STRIPE_COUNT, 1},
    };
    rbd_image_options_t options;

    ceph.rbd_image_options_create(&options);
    for (size_t i = 0; i < ARRAY_COUNT(choices); i++)
        ceph.rbd_image_options_set_uint64(options, (int)choices[i][0], choices[i][1]);
    return options;
}

/* Returns 1 if the image was opened with a different value. */
static int pin(rbd_image_t image, const char *id, const struct setting *setting,
               const rbd_config_option_t *present)
{
    bool differs = strcmp(present->value, setting->value) != 0;
    char key[64];

    if (!differs && present->source == RBD_CONFIG_SOURCE_IMAGE)
        return 0;
    if (differs)
        log_info("%s has %s=%s from `rbd config`, which Berth overrules", id, setting->name,
                 present->value);
    snprintf(key, sizeof(key), "conf_%s", setting->name);
    return ceph.rbd_metadata_set(image, key, setting->value) ?: differs;
}

int ceph_settings_pin(rbd_image_t image, const char *id)
{
    rbd_config_option_t options[OPTIONS_MAX];
    int count = OPTIONS_MAX, r = ceph.rbd_config_image_list(image, options, &count);
    bool has_changed = false;

    if (r < 0)
        return r;
    for (int i = 0; i < count; i++) {
        for (size_t k = 0; r >= 0 && k < ARRAY_COUNT(settings); k++) {
            if (settings[k].is_pinned && strcmp(settings[k].name, options[i].name) == 0)
                r = pin(image, id, &settings[k], &options[i]);
            has_changed |= r > 0;
        }
    }
    ceph.rbd_config_image_list_cleanup(options, count);
    return r < 0 ? r : has_changed;
}

int ceph_settings_read(struct ceph_connection *connection, const char *name,
                       char value[CEPH_VALUE_SIZE])
{
    rbd_config_option_t options[OPTIONS_MAX];
    int count = OPTIONS_MAX, r = ceph.rbd_config_pool_list(connection->io, options, &count);

    if (r < 0)
        return r;
    *value = '\0';
    for (int i = 0; i < count; i++) {
        if (strcmp(options[i].name, name) == 0)
            snprintf(value, CEPH_VALUE_SIZE, "%s", options[i].value);
    }
    ceph.rbd_config_pool_list_cleanup(options, count);
    return 0;
}
