/* The scratch volume. Its name has a random number, and its label names the machine. While its run
 * lives, that run holds a lock on the number, which tells it from the leftover of a killed run. */
#pragma once

#include "cli/bench/bench.h"

struct scratch {
    char name[32];
    int lock;       /* -1 before scratch_create() */
    bool may_exist; /* a request that failed may still have taken effect */
    json_t *volume; /* as the API made it, or NULL */
};

/* Removes the tenant's scratch volumes that killed runs on this machine have left. It only warns of
 * those that it cannot remove. */
int scratch_remove_leftovers(struct bench *bench);

/* Creates the volume, and puts its name into the bench's key. Call scratch_remove() whether or not
 * this succeeds. */
int scratch_create(struct bench *bench, struct scratch *scratch);

/* Unmaps, detaches and purges the volume. */
int scratch_remove(const struct bench *bench, struct scratch *scratch, struct client_error *error);
