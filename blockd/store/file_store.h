/* One open file of a pool. */
#pragma once

#include <stdatomic.h>

#include "blockd/store/mapper.h"

struct file_store {
    struct store store;
    int fd;
    atomic_bool is_locked;
    bool direct;
    bool thick;
    struct mapper *mapper;
};

/* Takes over the descriptor, even if it fails. */
int file_store_new(int fd, bool direct, bool thick, struct mapper *mapper, struct store **store);
