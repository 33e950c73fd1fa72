/* How busy a worker is, and which worker should get the next session. It takes the time as an
 * argument. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LOAD_SAMPLES = 3
};

struct load {
    _Atomic uint64_t busy_ns; /* only the worker adds to it */

    /* Under the node's lock. Loads are fractions of the worker's time. */
    unsigned sessions;
    double measured; /* over the last LOAD_SAMPLES intervals between calls of load_sample() */
    double expected; /* from sessions that are too new to have shown their load */
    struct load_sample {
        uint64_t at_ns, busy_ns;
    } samples[LOAD_SAMPLES]; /* the newest first */
};

void load_init(struct load *load, uint64_t now_ns);

/* Call it every few seconds. It ignores a call within a second of the last. */
void load_sample(struct load *load, uint64_t now_ns);

void load_add_session(struct load *load);
void load_remove_session(struct load *load);

/* Returns the index of the load that should take a new session. */
size_t load_choose(struct load *const *loads, size_t count);
