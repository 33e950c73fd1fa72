/* The traffic class of RDMA packets, and the default class that the kernel keeps for each RoCE
 * port. A connection takes that default when it connects, unless it asks for a class. RNBD's client
 * cannot ask. The default holds for the whole machine, and is 0 again whenever the device is added
 * anew. */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "host/linux/rdma_ports.h"

struct traffic_class {
    bool is_set;
    uint8_t tos; /* the whole byte of the IP header: six bits of DSCP, then two of ECN */
};

/* A NULL text gives a class that is not set. */
int traffic_class_parse(const char *text, struct traffic_class *class, struct error *error);

/* Gives a RoCE port's default. It needs root. */
int traffic_class_read_default(const struct rdma_port *port, struct traffic_class *class,
                               struct error *error);

/* Makes the class the default of every RoCE port, if it is set. A port that fails does not keep the
 * others from getting it. It may block. */
int traffic_class_make_default(struct traffic_class class, struct error *error);
