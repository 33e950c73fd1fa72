/* The disk pool of `init --disk [NAME=]DEVICE`. */
#pragma once

#include "cli/setup/files.h"
#include "cli/setup/pool_setting.h"

struct new_disk {
    struct pool_setting pool; /* its location is a name that lasts */
    bool is_configured;       /* blockd.conf has this pool on this disk already */
};

/* Reads the option's value, and compares it with blockd.conf. It changes nothing. */
int new_disk_examine(struct new_disk *disk, const char *value, const struct setup *setup);

/* Formats the disk, unless it holds a pool: that is never erased. */
int new_disk_prepare(const struct new_disk *disk, const struct setup *setup);
