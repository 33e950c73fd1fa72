/* Keeps the host's traffic class as the default of its RoCE ports, since the kernel reconnects
 * without us, and a reloaded driver has forgotten the class. */
#pragma once

#include "common/os/job.h"
#include "host/linux/traffic_class.h"

/* It starts zeroed, apart from the class. */
struct port_defaults {
    struct traffic_class class;
    uint64_t fingerprint; /* of the devices that the job was last started for */
    struct job job;
};

/* Does not block. */
void port_defaults_tick(struct port_defaults *defaults);

/* Returns whether the job has ended. */
bool port_defaults_stop(struct port_defaults *defaults);
