/* The directory of `berthctl dev`, and the daemons' arguments that point into it. */
#pragma once

#include <limits.h>

#include "common/error.h"

enum {
    DEV_PATH_SIZE = PATH_MAX + 32
};

struct dev_layout {
    int lock_fd;
    int directory_fd; /* inherited by the daemons if they need an alias for the directory */
    char node_state[DEV_PATH_SIZE];
    char node_socket[DEV_PATH_SIZE];
    char pool[DEV_PATH_SIZE];         /* as --pool takes it */
    char nbd_listener[DEV_PATH_SIZE]; /* as --nbd takes it; empty if the directory does not suit */
    char api_state[DEV_PATH_SIZE];
    char token_file[DEV_PATH_SIZE];
};

/* Makes the directory and its pool, and locks it against a second `dev`. Call dev_layout_close()
 * whether or not this succeeds. */
int dev_layout_open(struct dev_layout *layout, const char *directory, struct error *error);
void dev_layout_close(struct dev_layout *layout);
