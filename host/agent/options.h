#pragma once

#include <limits.h>
#include <stdint.h>

#include "common/error.h"

struct options {
    const char *api, *token_file, *ca_file, *host;
    uint64_t queue_limit_ms, poll_ms;
    char machine_name[HOST_NAME_MAX + 1];
};

/* Returns 1 if it has printed what was asked for, and there is no more to do. */
int options_parse(int argc, char **argv, struct options *options, struct error *error);
