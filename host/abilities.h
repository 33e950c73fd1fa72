/* Finds out what this host can do, and tells the API, which needs that for the protocol "auto". */
#pragma once

#include "host/drivers/mapping_request.h"
#include "model/abilities.h"

/* The protocols whose kernel modules are loaded or installed. */
struct installed_protocols {
    bool has[PROTOCOL_COUNT];
};

/* Runs modprobe for each module that is not loaded, but loads only nvme-fabrics, which
 * abilities_detect() needs. */
struct installed_protocols abilities_find_modules(void);

/* Runs no program, but waits for any NVMe connect that is under way. */
struct abilities abilities_detect(const struct installed_protocols *installed,
                                  enum fused_reads fused_reads);

/* Needs the host's token or the operator's. `host` is a name or an ID. */
int abilities_send(const struct client *client, const char *host, const struct abilities *abilities,
                   struct client_error *error);
