/* Whether the RDMA device behind an address can serve a protocol. */
#pragma once

#include "blockd/options.h"

enum {
    MAX_PORTS_PER_LISTENER = 64,
    PORT_VERDICT_SIZE = 512,
};

enum port_fitness {
    PORT_FIT,
    PORT_NEEDS_FUSED_READS,
    PORT_UNFIT,
    PORT_FAILING, /* its device could not be tried, which may pass */
    PORT_MISSING, /* no device has the address */
};

struct port_verdict {
    enum port_fitness fitness;
    char text[PORT_VERDICT_SIZE]; /* names the protocol, the address and the device */
    const char *remedy;           /* NULL if it is fit or missing */
};

struct port_verdict port_judge(enum fabric fabric, const struct listener_config *port);

static inline bool port_serves(enum port_fitness fitness)
{
    return fitness == PORT_FIT || fitness == PORT_NEEDS_FUSED_READS;
}

/* Logs what the port cannot do, if anything. */
void port_log(const struct port_verdict *verdict);

/* Finds the addresses that a listener covers. Returns their number, or a negative errno. */
int ports_of_listener(const struct listener_config *listener,
                      struct listener_config ports[MAX_PORTS_PER_LISTENER]);

/* For --check-devices. Prints the verdicts on all listeners' ports, as JSON. */
int ports_print_verdicts(const struct options *options, struct error *error);
