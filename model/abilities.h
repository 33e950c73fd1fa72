/* What a host has reported that it can do. An attach with the protocol "auto" goes by it. */
#pragma once

#include "common/json/fields.h"
#include "model/protocol.h"

enum {
    ABILITIES_TEXT_SIZE = 256
};

struct abilities {
    bool protocols[PROTOCOL_COUNT];
    bool nvme_authentication, nvme_tls, fused_reads, avoids_local_nvme_tcp;
};

/* Reads the fields of a report. It skips protocols that only a later release knows. */
void abilities_read(struct json_fields *fields, struct abilities *abilities);

/* Returns a new report, or NULL. */
json_t *abilities_to_json(const struct abilities *abilities);

/* The text is JSON, and the same for equal abilities. */
int abilities_format(const struct abilities *abilities, char text[ABILITIES_TEXT_SIZE]);
int abilities_parse(const char *text, struct abilities *abilities);
