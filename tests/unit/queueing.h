/* Tenants' windows in front of a disk that queues, on a simulated clock. */
#pragma once

#include "quota/scheduler.h"

/* Each IO goes to a random channel, or a large one to several. A channel serves its queue in order.
 */
struct disk_model {
    const char *name;
    unsigned channels;
    double operation_us, mib_us; /* what an IO takes of its channel */
    double delay_us;             /* what it takes besides, in no queue */
};

/* A volume that keeps `depth` requests outstanding. */
struct client {
    unsigned tenant, depth, weight;
    uint32_t bytes;
    double pause_us;  /* between an answer and the next request */
    bool reads_holes; /* its IO is answered without the disk */
    bool is_stalled;  /* its IO is not answered at all */

    /* Of the last run. */
    unsigned most_in_flight;
    double iops, disk_share, p99_us;
};

/* Ends the last simulation. The clients must outlive this one. */
void queueing_start(const struct disk_model *disk, struct client *clients, size_t count);

void queueing_change_disk(const struct disk_model *disk);
void queueing_set_weight(unsigned tenant, unsigned weight);

/* A client's `depth` may be changed between runs. */
void queueing_run(double seconds);

/* The IO in the disk, of all clients. */
unsigned queueing_most_in_flight(void);
