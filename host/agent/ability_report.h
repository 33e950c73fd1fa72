/* Keeps the API's record of this host's abilities up to date. It is a job apart from the poll,
 * since finding them out can wait for a connect to a dead node. */
#pragma once

#include "common/os/job.h"
#include "host/abilities.h"
#include "host/agent/options.h"

/* It starts zeroed, apart from the options. */
struct ability_report {
    struct job job;
    const struct options *options;

    /* The rest is the job's while it runs. A time of 0 means never. */
    char host_id[ID_SIZE];
    struct installed_protocols installed;
    struct abilities sent;
    uint64_t found_modules_ms, sent_ms;
};

/* Starts the job if it is due, and does not block. Call it after each successful poll. */
void ability_report_update(struct ability_report *report, const char *host_id);

/* Returns whether the job has ended. */
bool ability_report_stop(struct ability_report *report);
