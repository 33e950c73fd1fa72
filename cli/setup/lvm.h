/* Whether this host's LVM would see the volume groups that tenants make. */
#pragma once

#include "cli/setup/files.h"

#define LVM_PATTERNS_HINT                                                                          \
    "put \"r|^/dev/rnbd|\", \"r|^/dev/nbd|\", \"r|^/dev/mapper/berth-|\" and "                     \
    "\"r|^/dev/disk/by-id/berth-|\" first in LVM's devices/global_filter"

enum lvm_filter {
    LVM_ABSENT,
    LVM_UNFILTERED,
    LVM_FILTERED_OTHERWISE,
    LVM_FILTERED,
};

enum lvm_filter lvm_read_filter(void);

/* Adds the filter, unless the host has one of its own, which it must not override. */
int lvm_add_filter(struct error *error);
