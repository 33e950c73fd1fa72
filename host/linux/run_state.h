/* What the mapping code keeps under /run, where it lasts as long as the kernel's devices do. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/error.h"

#define RUN_STATE_DIRECTORY "/run/berth-host"
#define RUN_STATE_LABEL_SIZE 4096

/* Returns a descriptor that keeps other maps and unmaps on this host waiting until it is closed:
 * those of the same group, or with a NULL group all. Waits up to `seconds` for it, then fails with
 * -EBUSY. */
int run_state_lock(const char *group, unsigned seconds, struct error *error);

/* Returns a descriptor that holds the lock on the table of a dm device, given by its minor number.
 * Unless it `waits`, a lock that is taken gives -EAGAIN. */
int run_state_lock_table(unsigned minor_number, bool waits);

/* A note is a label under an attachment's ID. Hold the lock to change one. */
enum note_kind {
    /* After a detach from elsewhere, the API no longer knows which device was the volume's. */
    NOTE_MAPPED,
    /* The agent looks after the device. The label is the ID of the attachment's host. */
    NOTE_MULTIPATH,
    /* The label is its group, which the API cannot tell once it has been detached. */
    NOTE_GROUPED,
    /* The label is its volume's health as last listed. Its keeper changes it without the lock. */
    NOTE_HEALTH,
};

int run_state_write(enum note_kind kind, const char *id, const char *label, struct error *error);
void run_state_remove(enum note_kind kind, const char *id);
void run_state_remove_all(const char *id);

/* Returns whether it has such a note. */
bool run_state_read(enum note_kind kind, const char *id, char label[RUN_STATE_LABEL_SIZE]);

/* A NULL label stands for any. */
bool run_state_has(enum note_kind kind, const char *id, const char *label);

/* A new array of the IDs that have such a note, or NULL without memory. */
json_t *run_state_list(enum note_kind kind, const char *label);

/* Returns a descriptor that makes this process the host's agent until it is closed. */
int run_state_become_agent(struct error *error);
int run_state_name_agents_host(const char *host_id, struct error *error);

/* A NULL host stands for any, even one that the agent has yet to learn. */
bool run_state_has_agent(const char *host_id);
