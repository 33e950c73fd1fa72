/* The dm-multipath device on top of an attachment's own, which queues IO while that one fails it.
 *
 * It belongs to the attachment, and only borrows the volume's name, so a filesystem that was
 * mounted before a fence never gets a way back to the volume. Its table always has a path: without
 * one, the kernel would take it for a device without a cache, and let flushes succeed. */
#pragma once

#include <sys/types.h>

#include "common/id.h"
#include "host/disk.h"

/* deploy/host/ has the same prefixes. */
#define STACK_UUID_PREFIX "BERTH-"
#define STACK_NAME_PREFIX "berth-"
#define STACK_LINK_SIZE 64

struct stack {
    char attachment_id[ID_SIZE];
    char link[STACK_LINK_SIZE]; /* its stable name; empty once it has been set aside */
    struct disk disk;
    unsigned minor_number;
    uint64_t bytes; /* 0 until it has been activated */
    dev_t path;
    bool is_path_active, is_queueing, is_suspended;
};

/* Returns 1 and the attachment's stack, or 0. One that only waits for its last close is none. */
int stack_find(const char *attachment_id, struct stack *stack, struct error *error);

/* Returns a descriptor for reading. While that is open, the stack's node cannot come to lead to
 * another volume, as it can once a stack has been removed. -ENOENT if there is none. */
int stack_open(const char *attachment_id, struct stack *stack, struct error *error);

/* Whether the device is the attachment's stack, even one that waits for its last close, or a
 * device-mapper device whose UUID starts and ends like that one's. */
bool stack_owns(const char *attachment_id, dev_t number);

/* Makes the stack if need be, and prepares it for that path at its present size. Hold its group's
 * lock. An earlier attachment's stack that has the volume's name is set aside. */
int stack_load(const char *attachment_id, const char *volume_id, const struct disk *path,
               struct error *error);

/* Puts what was prepared into effect. It waits for the IO that the path has, so hold no lock. */
int stack_activate(const char *attachment_id, struct stack *stack, struct error *error);

/* Holds new IO back, waits for what the path has, calls `grow_path`, and takes on the path's size.
 * Hold no lock. */
int stack_grow_drained(const struct stack *stack,
                       int (*grow_path)(const struct stack *, uint64_t bytes, struct error *),
                       uint64_t bytes, struct error *error);

/* Lets IO go on if whoever held it back has died. It never waits. */
void stack_resume_abandoned(const struct stack *stack);

/* These never wait. Queueing cannot be switched on during an activation, which gives -EAGAIN. */
int stack_set_queueing(const struct stack *stack, bool queues);
int stack_set_path_active(const struct stack *stack, bool is_active);

/* Ends its queueing and takes its name away. Hold its group's lock. */
int stack_set_aside(const struct stack *stack, struct error *error);

/* -EBUSY if it is open. With `force`, it then goes with its last close. */
int stack_remove(const struct stack *stack, bool force, struct error *error);
