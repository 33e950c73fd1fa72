/* The locks and notes that the mapping code keeps under /run. Like the kernel's devices, they
 * outlast any process and vanish with a reboot. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

#define RUN_STATE_DIRECTORY "/run/berth-host"
#define RUN_STATE_LABEL_SIZE 4096

/* Takes the lock that serialises maps and unmaps on this host, and returns a descriptor that holds
 * it until it is closed. The lock covers one group, or all groups if `group` is NULL. Waits up to
 * `seconds`, and then fails with -EBUSY. */
int run_state_lock(const char *group, unsigned seconds, struct error *error);

/* Locks the table of the dm device with this minor number, and returns a descriptor that holds the
 * lock. If the lock is taken and `waits` is false, it gives -EAGAIN. */
int run_state_lock_table(unsigned minor_number, bool waits);

/* Takes the lock that shows a run of `berthctl bench` to be alive, and returns a descriptor that
 * holds it. The number is below 2^62. -EAGAIN if another process holds the lock. */
int run_state_lock_bench(uint64_t number);

/* A note is a small file that is named after an attachment's ID. Its content is called its label.
 * Hold the group's lock to change a note. */
enum note_kind {
    /* berthctl has mapped the attachment. The label names the API, the tenant, the volume and the
     * host, because after a detach from elsewhere the API no longer knows which device was the
     * volume's. */
    NOTE_MAPPED,
    /* The attachment has or is to get a multipath device, which the agent looks after. The label is
     * the ID of the attachment's host. */
    NOTE_MULTIPATH,
    /* The label is the attachment's lock group, which the API cannot tell after a detach. */
    NOTE_GROUPED,
    /* The label is the volume's health, as the API last listed it. The agent's reconciler changes
     * this note without the lock. */
    NOTE_HEALTH,
    /* The label is the session whose TLS key was installed for the attachment. After a handover,
     * nothing else tells which key is left to remove. */
    NOTE_KEYED,
};

int run_state_write(enum note_kind kind, const char *id, const char *label, struct error *error);
void run_state_remove(enum note_kind kind, const char *id);
void run_state_remove_all(const char *id);

/* Gives the note's label, and returns whether the note exists. */
bool run_state_read(enum note_kind kind, const char *id, char label[RUN_STATE_LABEL_SIZE]);

/* Whether the note exists with this label. A NULL label matches any. */
bool run_state_has(enum note_kind kind, const char *id, const char *label);

/* Returns a new array of the IDs for which run_state_has() is true, or NULL if memory runs out. */
json_t *run_state_list(enum note_kind kind, const char *label);

/* Returns a descriptor that makes this process the host's agent until it is closed. */
int run_state_become_agent(struct error *error);
int run_state_name_agents_host(const char *host_id, struct error *error);

/* Whether an agent is running for this host. NULL matches any agent, even one that has yet to learn
 * its host's ID. */
bool run_state_has_agent(const char *host_id);
