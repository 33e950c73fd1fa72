/* The right of one client to use one volume. */
#pragma once

#include "model/field.h"
#include "model/protocol.h"

enum attachment_state {
    ATTACHMENT_ATTACHING,
    ATTACHMENT_ATTACHED,
    ATTACHMENT_DETACHING,
};

enum attachment_mode {
    MODE_RO,
    MODE_RW,
    MODE_MIGRATION, /* a second writer, while a virtual machine migrates */
};

extern const char *const attachment_state_names[], *const attachment_mode_names[];

struct attachment {
    char id[ID_SIZE], volume_id[ID_SIZE], session_id[ID_SIZE];
    char host_id[ID_SIZE], name[NAME_SIZE]; /* it has one of the two */
    uint64_t device_id;                     /* within its session */
    enum protocol protocol;
    enum attachment_mode mode;
    enum attachment_state state;
    int64_t created_at;

    /* Derived from its host, its session and its volume. */
    char host[NAME_SIZE], tenant_id[ID_SIZE], node_id[ID_SIZE], health[WORD_SIZE];
    bool dedicated, is_confirmed;
    uint64_t secret_generation, size_bytes, term;
};

extern const struct record_type attachment_type;

/* For messages: "the host 'NAME'" or "the attachment 'NAME'". */
struct attachment_user {
    char text[NAME_SIZE + 32];
};

struct attachment_user attachment_user(const struct attachment *attachment);
