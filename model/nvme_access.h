/* What lets a host use NVMe without authenticating, as the REST API and the node protocol spell it.
 */
#pragma once

#include "common/json/fields.h"
#include "common/net/endpoint.h"
#include "model/nvme_names.h"

enum {
    NVME_ACCESS_MAX_ADDRESSES = 8
};

/* Zeroed, the host has to authenticate. */
struct nvme_access {
    char host_nqn[NQN_SIZE]; /* empty for the one that the node makes up */
    union endpoint addresses[NVME_ACCESS_MAX_ADDRESSES];
    size_t address_count;
};

/* Reads the optional field "nvme_access". */
void nvme_access_read(struct json_fields *parent, struct nvme_access *access);

bool nvme_access_equals(const struct nvme_access *a, const struct nvme_access *b);

/* For storing. The text is the same for equal ones, and the caller's to free; a zeroed one has
 * NULL. */
int nvme_access_format(const struct nvme_access *access, char **text);
int nvme_access_parse(const char *text, struct nvme_access *access);
