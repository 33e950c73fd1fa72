#include "model/attachment.h"

#include <stdio.h>

const char *const attachment_state_names[] = {"attaching", "attached", "detaching", NULL};
const char *const attachment_mode_names[] = {"ro", "rw", "migration", NULL};

/* An attach that is undone goes through `detaching` too, since it may have reached the node. */
static const unsigned next_states[] = {
    [ATTACHMENT_ATTACHING] = STATE(ATTACHMENT_ATTACHED) | STATE(ATTACHMENT_DETACHING),
    [ATTACHMENT_ATTACHED] = STATE(ATTACHMENT_DETACHING),
    [ATTACHMENT_DETACHING] = 0,
};

struct attachment_user attachment_user(const struct attachment *attachment)
{
    struct attachment_user user;

    snprintf(user.text, sizeof(user.text), "the %s '%s'", *attachment->host ? "host" : "attachment",
             *attachment->host ? attachment->host : attachment->name);
    return user;
}

static json_t *show_secret_generation(const void *record)
{
    const struct attachment *attachment = record;

    return protocol_has(attachment->protocol, PROTOCOL_IS_NVME)
               ? json_integer(attachment->secret_generation)
               : json_null();
}

#define RECORD struct attachment

static const struct field fields[] = {
    {FIELD(id, TEXT, SHOWN | IMPLIED)},
    {FIELD(node_id, TEXT, DERIVED | SHOWN)},
    {FIELD(tenant_id, TEXT, DERIVED | SHOWN)},
    {FIELD(volume_id, TEXT, SHOWN | SENT), .sent_as = "volume"},
    {FIELD(host, TEXT, DERIVED | NULLABLE | SHOWN | HIDDEN_IF_NULL)},
    {FIELD(name, NAME, NULLABLE | SHOWN | HIDDEN_IF_NULL)},
    {FIELD(protocol, CHOICE, SHOWN | IMPLIED), .choices = protocol_names},
    {FIELD(mode, CHOICE, SHOWN | SENT), .choices = attachment_mode_names},
    {FIELD(dedicated, FLAG, DERIVED | SHOWN)},
    {FIELD(state, CHOICE, SHOWN | IMPLIED), .choices = attachment_state_names,
     .next_states = next_states},
    {FIELD(session_id, TEXT, SHOWN | SENT), .sent_as = "session"},
    {FIELD(size_bytes, COUNT, DERIVED | SHOWN)},
    {FIELD(created_at, TIME, SHOWN)},
    {FIELD(host_id, TEXT, NULLABLE | SHOWN | HIDDEN_IF_NULL | IMPLIED)},
    {FIELD(health, TEXT, DERIVED | SHOWN)},
    {FIELD(secret_generation, COUNT, DERIVED | SHOWN | HIDDEN_IF_NULL),
     .show = show_secret_generation},
    {FIELD(device_id, COUNT, SENT)},
    {FIELD(term, COUNT, DERIVED | SENT_IF_SET)},
    {FIELD(is_confirmed, FLAG, DERIVED | SENT_IF_SET), .sent_as = "confirmed", .sent_since = 2},
};

const struct record_type attachment_type = RECORD_TYPE(fields);
