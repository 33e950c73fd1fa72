#include "host/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "host/dm.h"
#include "host/module.h"
#include "host/run_state.h"
#include "host/sysfs.h"

#define LINK_DIRECTORY "/dev/disk/by-id"

struct uuid {
    char text[sizeof(STACK_UUID_PREFIX) + ID_SIZE];
};

static struct uuid uuid_of(const char *attachment_id)
{
    struct uuid uuid;

    snprintf(uuid.text, sizeof(uuid.text), STACK_UUID_PREFIX "%s", attachment_id);
    return uuid;
}

static int explain(int result, const char *action, struct error *error)
{
    return result < 0 ? error_set(error, -EIO, "cannot %s the dm-multipath device: %s; see dmesg",
                                  action, strerror(-result))
                      : result;
}

/* The one path is the only word with a colon, and its state follows it. */
static void read_path(const char *status, struct stack *stack)
{
    const char *word = strchr(status, ':');
    char *rest;

    if (!word)
        return;
    while (word > status && word[-1] != ' ')
        word--;
    unsigned major_number = strtoul(word, &rest, 10);
    stack->path = makedev(major_number, strtoul(rest + 1, &rest, 10));
    stack->is_path_active = strncmp(rest, " A", 2) == 0;
}

static void describe(const struct dm_call *status, const struct dm_call *table, struct stack *stack)
{
    const char *name = status->header.name;

    *stack = (struct stack){.minor_number = minor(status->header.dev),
                            .bytes = status->target.spec.length * DISK_SECTOR_BYTES,
                            .is_queueing = strstr(table->target.parameters, "queue_if_no_path"),
                            .is_suspended = status->header.flags & DM_SUSPEND_FLAG};
    snprintf(stack->attachment_id, ID_SIZE, "%.*s", ID_SIZE - 1,
             status->header.uuid + strlen(STACK_UUID_PREFIX));
    if (id_is_valid(name + strlen(STACK_NAME_PREFIX), "vol"))
        snprintf(stack->link, sizeof(stack->link), LINK_DIRECTORY "/%.40s", name);
    disk_init_dm(&stack->disk, stack->minor_number);
    read_path(status->target.parameters, stack);
}

int stack_find(const char *attachment_id, struct stack *stack, struct error *error)
{
    struct dm_call status, table;

    dm_prepare(&status, uuid_of(attachment_id).text, DM_NOFLUSH_FLAG);
    dm_prepare(&table, uuid_of(attachment_id).text, DM_STATUS_TABLE_FLAG);
    int r = dm_run(&status, DM_TABLE_STATUS) ?: dm_run(&table, DM_TABLE_STATUS);
    if (r == -ENXIO || (r == 0 && status.header.flags & DM_DEFERRED_REMOVE))
        return 0;
    if (r < 0)
        return explain(r, "look for", error);
    describe(&status, &table, stack);
    return 1;
}

bool stack_owns(const char *attachment_id, dev_t number)
{
    char uuid[DM_UUID_LEN + 1];
    struct disk disk;

    return disk_init_by_number(&disk, number) == 0 &&
           sysfs_read(disk.sysfs, "dm/uuid", uuid, sizeof(uuid)) == 0 &&
           strncmp(uuid, STACK_UUID_PREFIX, strlen(STACK_UUID_PREFIX)) == 0 &&
           strcmp(strrchr(uuid, '-') + 1, attachment_id) == 0;
}

int stack_open(const char *attachment_id, struct stack *stack, struct error *error)
{
    struct stat status;
    int r = stack_find(attachment_id, stack, error);

    if (r < 0)
        return r;
    if (r == 0 || !*stack->link)
        return error_set(error, -ENOENT, "it has been detached from this host");
    AUTO(close_fd) int fd = open(stack->disk.node, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, -EIO, "cannot open %s: %m", stack->disk.node);
    if (!stack_owns(attachment_id, status.st_rdev))
        return error_set(error, -EIO, "%s leads to another disk", stack->disk.node);
    return move_fd(&fd);
}

/* A host has one attachment of a volume, so whichever has the name has been detached. */
static int free_name(const char *name, struct error *error)
{
    struct dm_call call;
    struct stack earlier;

    dm_prepare(&call, NULL, 0);
    snprintf(call.header.name, sizeof(call.header.name), "%s", name);
    if (dm_run(&call, DM_DEV_STATUS) < 0 ||
        strncmp(call.header.uuid, STACK_UUID_PREFIX, strlen(STACK_UUID_PREFIX)) != 0)
        return 0;
    int r = stack_find(call.header.uuid + strlen(STACK_UUID_PREFIX), &earlier, error);
    return r > 0 ? stack_set_aside(&earlier, error) : r;
}

static int create(const char *attachment_id, const char *volume_id, struct error *error)
{
    struct dm_call call;

    module_load("dm-multipath", "/sys/module/dm_multipath");
    module_load("dm-round-robin", "/sys/module/dm_round_robin");
    dm_prepare(&call, uuid_of(attachment_id).text, 0);
    snprintf(call.header.name, sizeof(call.header.name), STACK_NAME_PREFIX "%s", volume_id);
    return free_name(call.header.name, error)
               ?: explain(dm_run(&call, DM_DEV_CREATE), "make", error);
}

/* In its default mode, dm-multipath would call the nbd driver, which sleeps, where nothing may
 * sleep. NVMe's native multipath does not take that mode at all. */
static const char *prepare_queue_mode(const struct disk *path)
{
    if (strncmp(basename(path->node), "rnbd", strlen("rnbd")) == 0)
        return "mq";
    if (strncmp(basename(path->node), "nbd", strlen("nbd")) == 0)
        disk_forbid_merges(path->sysfs);
    return "bio";
}

/* It always queues, until the agent sees a reason not to. */
static int load_table(const char *attachment_id, const struct disk *path, dev_t number,
                      uint64_t bytes)
{
    struct dm_call call;

    dm_prepare(&call, uuid_of(attachment_id).text, disk_is_read_only(path) ? DM_READONLY_FLAG : 0);
    dm_add_target(&call, "multipath", bytes,
                  "3 queue_if_no_path queue_mode %s 0 1 1 round-robin 0 1 1 %u:%u 1",
                  prepare_queue_mode(path), major(number), minor(number));
    return dm_run(&call, DM_TABLE_LOAD);
}

int stack_load(const char *attachment_id, const char *volume_id, const struct disk *path,
               struct error *error)
{
    struct stack stack = {0};
    uint64_t bytes = 0;
    dev_t number = 0;
    int r = disk_size(path, &bytes, error) ?: disk_number(path, &number, error);

    if (r == 0)
        r = stack_find(attachment_id, &stack, error);
    if (r > 0 && !*stack.link)
        return error_set(error, -EBUSY, "its dm-multipath device is being removed");
    if (r == 0)
        r = create(attachment_id, volume_id, error);
    if (r < 0 || (stack.path == number && stack.bytes >= bytes))
        return MIN(r, 0);
    r = load_table(attachment_id, path, number, bytes);
    if (r == -EBUSY)
        return error_set(error, r, "%s is mounted or claimed by something else", path->node);
    return explain(r, "set up", error);
}

/* udev makes the same link, but later, and only where it runs. */
static int make_link(const struct stack *stack, struct error *error)
{
    char target[64], temporary[STACK_LINK_SIZE + 32];
    int r = make_directories(LINK_DIRECTORY, 0755);

    snprintf(target, sizeof(target), "../../%s", basename(stack->disk.node));
    snprintf(temporary, sizeof(temporary), "%s.%d", stack->link, gettid());
    if (r == 0 && (symlink(target, temporary) < 0 || rename(temporary, stack->link) < 0))
        r = -errno;
    return r < 0 ? error_set(error, -EIO, "cannot make %s: %s", stack->link, strerror(-r)) : 0;
}

static int set_suspended(const struct stack *stack, bool is_suspended)
{
    struct dm_call call;

    dm_prepare(&call, uuid_of(stack->attachment_id).text,
               DM_NOFLUSH_FLAG | DM_SKIP_LOCKFS_FLAG | (is_suspended ? DM_SUSPEND_FLAG : 0));
    return dm_run(&call, DM_DEV_SUSPEND);
}

/* Hold the table's lock. The stack may have been set aside meanwhile, and must not queue then. */
static int resume_with_new_table(const struct stack *stack, struct error *error)
{
    struct error ignored;
    struct stack now;
    int r = explain(set_suspended(stack, false), "activate", error);
    int found = stack_find(stack->attachment_id, &now, &ignored);

    if (found == 0 || (found > 0 && !*now.link))
        stack_set_queueing(stack, false);
    return r;
}

static int swap_table(const struct stack *stack, struct error *error)
{
    AUTO(close_fd) int lock = run_state_lock_table(stack->minor_number, true);

    return lock < 0 ? explain(lock, "lock", error) : resume_with_new_table(stack, error);
}

static int load_grown(const struct stack *stack, struct error *error)
{
    struct disk path;
    uint64_t bytes = 0;
    int r = explain(disk_init_by_number(&path, stack->path), "inspect", error)
                ?: disk_size(&path, &bytes, error);

    return r < 0 ? r
                 : explain(load_table(stack->attachment_id, &path, stack->path, bytes), "grow",
                           error);
}

int stack_grow_drained(const struct stack *stack,
                       int (*grow_path)(const struct stack *, uint64_t bytes, struct error *),
                       uint64_t bytes, struct error *error)
{
    AUTO(close_fd) int lock = run_state_lock_table(stack->minor_number, true);
    struct error ignored;
    struct stack now;
    int r = explain(lock < 0 ? lock : set_suspended(stack, true), "suspend", error);

    if (r < 0)
        return r;
    r = stack_find(stack->attachment_id, &now, error);
    if (r > 0 && now.bytes < bytes)
        r = grow_path(&now, bytes, error) ?: load_grown(&now, error);
    int resumed = resume_with_new_table(stack, r < 0 ? &ignored : error);
    return r < 0 ? r : resumed;
}

void stack_resume_abandoned(const struct stack *stack)
{
    AUTO(close_fd) int lock = run_state_lock_table(stack->minor_number, false);
    struct error ignored;
    struct stack now;

    /* One that runs again could have a table prepared, and would wait for its IO. */
    if (lock >= 0 && stack_find(stack->attachment_id, &now, &ignored) > 0 && now.is_suspended)
        set_suspended(stack, false);
}

int stack_activate(const char *attachment_id, struct stack *stack, struct error *error)
{
    int r = stack_find(attachment_id, stack, error);

    if (r > 0)
        r = swap_table(stack, error) ?: stack_find(attachment_id, stack, error);
    if (r == 0 || (r > 0 && !*stack->link))
        return error_set(error, -ENOENT, "it has been unmapped meanwhile");
    if (r > 0)
        r = disk_wait_for_node(&stack->disk, error);
    return r < 0 ? r : make_link(stack, error);
}

/* To swap the table of a bio-based stack, the kernel switches queueing off and waits for all IO to
 * come back. Switched on again meanwhile, it would keep that IO, and the swap would never end. */
int stack_set_queueing(const struct stack *stack, bool queues)
{
    if (!queues)
        return dm_send(uuid_of(stack->attachment_id).text, "fail_if_no_path");
    AUTO(close_fd) int lock = run_state_lock_table(stack->minor_number, false);
    return lock < 0 ? lock : dm_send(uuid_of(stack->attachment_id).text, "queue_if_no_path");
}

int stack_set_path_active(const struct stack *stack, bool is_active)
{
    char message[64];

    snprintf(message, sizeof(message), "%s %u:%u", is_active ? "reinstate_path" : "fail_path",
             major(stack->path), minor(stack->path));
    return dm_send(uuid_of(stack->attachment_id).text, message);
}

int stack_set_aside(const struct stack *stack, struct error *error)
{
    struct dm_call call;
    int r = 0;

    /* The kernel finds what it is to rename only by its name. */
    dm_prepare(&call, NULL, 0);
    snprintf(call.header.name, sizeof(call.header.name), "%s", basename(stack->link));
    snprintf(call.new_name, sizeof(call.new_name), STACK_NAME_PREFIX "gone-%s",
             stack->attachment_id);
    if (*stack->link) {
        unlink(stack->link);
        r = dm_run(&call, DM_DEV_RENAME);
    }
    if (r == 0 && stack->bytes)
        r = stack_set_queueing(stack, false);
    return explain(r, "set aside", error);
}

int stack_remove(const struct stack *stack, bool force, struct error *error)
{
    struct dm_call call;

    dm_prepare(&call, uuid_of(stack->attachment_id).text, force ? DM_DEFERRED_REMOVE : 0);
    int r = dm_run(&call, DM_DEV_REMOVE);
    if (r == -EBUSY)
        return disk_explain_open(&stack->disk, error);
    if (r == 0 && *stack->link)
        unlink(stack->link);
    return explain(r, "remove", error);
}
