/* The settings of berth-agent. */
#pragma once

#include "common/configuration.h"

struct options {
    struct configuration config;
    const char *api, *token_file;
    const char *ca_file; /* or NULL */
    const char *host;    /* NULL until main() has put in the machine's name */
    setting_number queue_limit_seconds, poll_seconds;
    bool forbids_fused_reads;
};

extern const struct program agent_program;
