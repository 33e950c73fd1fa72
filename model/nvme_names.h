/* The names by which hosts know Berth's NVMe subsystems and namespaces. Connected hosts keep them,
 * so they are a stored format. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/id.h"

#define NVME_PROTOCOL_NAME "nvme-rdma"
#define NVME_TCP_PROTOCOL_NAME "nvme-tcp"
#define NVME_MODEL "Berth volume" /* deploy/host/ has it too */
#define NVME_SUBSYSTEM_PREFIX "nqn.2026-12.berth.nvme:"
#define NVME_UUID_NQN_PREFIX "nqn.2014-08.org.nvmexpress:uuid:"

enum {
    NQN_SIZE = 224, /* with the NUL */
    UUID_BYTES = 16,
    UUID_TEXT_SIZE = 37,
};

/* Marks the bytes as a UUID of version 8, whose other bits are up to its maker. */
void uuid_stamp(uint8_t uuid[UUID_BYTES]);
const char *uuid_format(char text[UUID_TEXT_SIZE], const uint8_t uuid[UUID_BYTES]);

/* It has all bits of the attachment's ID, and some of the session's: Linux ignores a namespace
 * whose UUID it has in another subsystem, as it would after a handover. */
void namespace_uuid(uint8_t uuid[UUID_BYTES], const char *attachment_id, const char *session_id);

/* In whichever session. */
bool namespace_is_of_attachment(const char *uuid_text, const char *attachment_id);

/* Whether the name has the form of Berth's. It does not check the proof. */
bool subsystem_read_session(const char *nqn, char session_id[ID_SIZE]);
