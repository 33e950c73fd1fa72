/* Runs the transport's real server against a simulated card and simulated kernel clients, which all
 * reconnect at once. Each session has two paths, and the server knows its client. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum storm_cause {
    STORM_RESTART,    /* the server is new, and has no queue pairs */
    STORM_DISCONNECT, /* it has stayed up, and every client disconnects */
    STORM_OUTAGE,     /* the same, but the network has lost the disconnects */
};

struct storm {
    enum storm_cause cause;
    unsigned sessions, connections; /* the connections are those of one path */
    uint64_t command_ns;            /* to create, modify or destroy a queue pair */
    bool is_virtual;                /* time is simulated too */
    /* After a restart, this many of the first paths go silent halfway through their connections. */
    unsigned stalling_paths;
    unsigned limit_seconds; /* after which the simulation gives up */
};

/* Times are in seconds from the start of the storm. Paths that stall on purpose count only where
 * they are named. */
struct storm_report {
    unsigned paths, paths_back, second_tries;
    double first_back, half_back, all_back; /* or the limit, where it was reached first */
    uint64_t commands;                      /* of the server, until all paths were back */
    unsigned most_overtaken; /* the most paths that began after one path and were back before it */
    double longest_wait;     /* of a client for one answer; it gives up at 30 s */
    double longest_knock;    /* that rtrs_server_knock() has gone unanswered */

    double longest_stall;       /* that the server has kept a stalled path */
    double settled;             /* when the server had only the queue pairs of live paths */
    unsigned spare_queue_pairs; /* beyond those, when the limit was reached */
    unsigned leaked_objects;    /* of the device and the CM, after the server has been freed */
};

struct storm_report storm_run(const struct storm *storm);
