/* An entry of the audit trail: who changed what, or was refused. */
#pragma once

#include "common/net/endpoint.h"
#include "model/field.h"

enum {
    AUDIT_POSITION_SIZE = 16 + ID_SIZE,
    AUDIT_SERIES_SIZE = ID_SIZE + WORD_SIZE + 1,
    AUDIT_ACTION_SIZE = 96,
    AUDIT_BODY_MAX_BYTES = 2048,
};

enum outcome {
    OUTCOME_DONE,
    OUTCOME_REFUSED,
    OUTCOME_FAILED,
    OUTCOME_UNFINISHED,
};

extern const char *const outcome_names[];

/* An ID is empty where there is none. */
struct audit_event {
    char position[AUDIT_POSITION_SIZE]; /* sorts by time; empty until it has been recorded */
    char series[AUDIT_SERIES_SIZE];     /* that it has been recorded in */
    int64_t at;
    char request_id[ID_SIZE], token_id[ID_SIZE], role[WORD_SIZE], address[ENDPOINT_TEXT_SIZE];
    char action[AUDIT_ACTION_SIZE];
    char tenant_id[ID_SIZE], host_id[ID_SIZE], volume_id[ID_SIZE], object_id[ID_SIZE];
    enum outcome outcome;
    uint64_t status;
    char code[WORD_SIZE];
    char body[AUDIT_BODY_MAX_BYTES + 1]; /* of the request, as JSON */
};

extern const struct record_type audit_event_type;

/* Only for a body that has been checked, since any other may hold a secret. NULL clears it. */
void audit_event_set_body(struct audit_event *event, const json_t *body);
