#include "host/csi/node/filesystem.h"

#include <blkid/blkid.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/list.h"
#include "common/lock.h"
#include "common/log.h"
#include "common/os/process.h"
#include "common/retry.h"
#include "common/units.h"
#include "host/csi/node/view.h"
#include "host/devices.h"
#include "host/sysfs.h"

/* A blank device has this many zeros at both ends. */
#define EDGE_BYTES MIB

/* What an interrupted mkfs leaves could not be told from a user's data. So the device's head holds
 * this mark meanwhile, and mkfs writes its superblock aside. One last write puts that in the mark's
 * place, so a filesystem that can be mounted never has the mark. */
#define MARK_FORMAT "berth-csi, format 1: making a filesystem on %s\n"

enum {
    LOCK_SECONDS = 30,
    LOCK_POLL_MS = 100,
    TYPE_SIZE = 32,
    OUTPUT_SIZE = 300,
};

/* Bits of its exit status. */
enum {
    FSCK_HAS_LEFT_ERRORS = 4,
    FSCK_COULD_NOT_CHECK = 8,
    FSCK_WAS_CANCELLED = 32,
    TOOL_WAS_KILLED = 128 | FSCK_COULD_NOT_CHECK,
};

/* The superblock's s_state. */
enum {
    EXT4_STATE_OFFSET = 1024 + 0x3A,
    EXT4_STATE_HAS_ERRORS = 2,
};

static const struct filesystem ext4 = {"ext4", 16 * MIB, "errors=remount-ro", "e2fsck"};
/* mkfs.xfs refuses less than 300 MiB, and a clone has the UUID of its source. */
static const struct filesystem xfs = {"xfs", 304 * MIB, "nouuid", "xfs_repair"};

const struct filesystem *const filesystem_usual = &ext4;

const struct filesystem *filesystem_named(const char *name)
{
    return strcmp(name, ext4.name) == 0 ? &ext4 : strcmp(name, xfs.name) == 0 ? &xfs : NULL;
}

/* Returns its exit status, and unless that is 0 gives what it has printed. The program keeps the
 * device open, and locked, even if this process is killed. */
static int run_tool(int fd, const char *const *arguments, struct error *error)
{
    char output[OUTPUT_SIZE];
    int r = process_run_holding(fd, arguments, output, sizeof(output));

    if (r == -EINTR)
        return error_set(error, TOOL_WAS_KILLED, "%s was killed, perhaps for lack of memory",
                         *arguments);
    if (r < 0)
        return error_set(error, -EIO, "cannot run %s: %s", *arguments, strerror(-r));
    return r ? error_set(error, r, "%s says: %s", *arguments, output) : 0;
}

static int await_earlier_tools(int fd, struct error *error)
{
    struct retry patience = retry_for(LOCK_SECONDS, LOCK_POLL_MS);

    do {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return 0;
    } while (retry_wait(&patience));
    return error_set(error, -EAGAIN,
                     "an earlier check, growth or another program has the device locked");
}

static void make_mark(char mark[VIEW_HEAD_BYTES], const char *volume_id)
{
    memset(mark, 0, VIEW_HEAD_BYTES);
    snprintf(mark, VIEW_HEAD_BYTES, MARK_FORMAT, volume_id);
}

struct edges {
    bool are_zero, have_mark;
};

static int read_edges(const struct filesystem_order *order, struct edges *edges,
                      struct error *error)
{
    const size_t bytes = MIN(EDGE_BYTES, order->stack->bytes);
    AUTO(free_text) char *both = malloc(2 * bytes);
    char mark[VIEW_HEAD_BYTES];

    if (!both)
        return error_set(error, -ENOMEM, "out of memory");
    /* Nothing cached may answer, and no read ahead may be left to race with mkfs. */
    ioctl(order->fd, BLKFLSBUF);
    posix_fadvise(order->fd, 0, 0, POSIX_FADV_RANDOM);
    errno = EIO; /* for a read that fails part way */
    if (pread(order->fd, both, bytes, 0) != (ssize_t)bytes ||
        pread(order->fd, both + bytes, bytes, order->stack->bytes - bytes) != (ssize_t)bytes)
        return error_set(error, -EAGAIN, "cannot read the device, so it is left as it is: %m");
    make_mark(mark, order->volume_id);
    edges->have_mark = memcmp(both, mark, VIEW_HEAD_BYTES) == 0;
    edges->are_zero = !*both && memcmp(both, both + 1, 2 * bytes - 1) == 0;
    return 0;
}

/* Gives an empty text if libblkid knows nothing on it. */
static int find_signature(int fd, char type[TYPE_SIZE], struct error *error)
{
    blkid_probe probe = blkid_new_probe();
    const char *found = "unknown data";
    int r = probe ? blkid_probe_set_device(probe, fd, 0, 0)
                        ?: blkid_probe_enable_partitions(probe, true)
                        ?: blkid_do_safeprobe(probe)
                  : -1;

    if (r == 0 && blkid_probe_lookup_value(probe, "TYPE", &found, NULL) < 0)
        found = "a partition table";
    snprintf(type, TYPE_SIZE, "%s", r == 1 ? "" : r == -2 ? "several signatures" : found);
    blkid_free_probe(probe);
    return r == -1 ? error_set(error, -EAGAIN, "cannot probe the device, so it is left as it is")
                   : 0;
}

static int write_head(const struct stack *stack, const char head[VIEW_HEAD_BYTES],
                      struct error *error)
{
    AUTO(close_fd) int fd = open(stack->disk.node, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || ioctl(fd, BLKFLSBUF) < 0 ||
        pwrite(fd, head, VIEW_HEAD_BYTES, 0) != VIEW_HEAD_BYTES || fsync(fd) < 0)
        return error_set(error, -EIO, "cannot write to %s: %m", stack->disk.node);
    return 0;
}

/* Gives the head of the new filesystem, all the rest of which is durable. */
static int run_mkfs(const struct stack *stack, const struct filesystem *filesystem,
                    char head[VIEW_HEAD_BYTES], struct error *error)
{
    struct disk view;
    int r = view_provide(stack, VIEW_WITH_HEAD_ASIDE, &view, error);

    if (r < 0)
        return r;
    AUTO(close_fd) int fd = open(view.node, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(error, -EIO, "cannot open %s: %m", view.node);
    r = run_tool(fd,
                 filesystem == &xfs
                     ? LIST("mkfs.xfs", "-qfK", view.node)
                     : LIST("mkfs.ext4", "-qF", "-b4096", "-m0", "-Enodiscard", view.node),
                 error);
    if (r > 0)
        return error_set(error, -EIO, "cannot make the filesystem; %s", error->text);
    if (r == 0 && (fsync(fd) < 0 || ioctl(fd, BLKFLSBUF) < 0 ||
                   pread(fd, head, VIEW_HEAD_BYTES, 0) != VIEW_HEAD_BYTES))
        return error_set(error, -EIO, "cannot finish the new filesystem: %m");
    return r;
}

static int format(const struct filesystem_order *order, const struct filesystem *filesystem,
                  struct error *error)
{
    const struct stack *stack = order->stack;
    char least[SIZE_TEXT_SIZE], head[VIEW_HEAD_BYTES];

    if (!order->may_write)
        return error_set(error, -EBUSY, "it has no filesystem, and is read-only");
    if (stack->bytes < filesystem->least_bytes)
        return error_set(error, -EBUSY, "it is too small for %s, which needs %s", filesystem->name,
                         format_size(least, filesystem->least_bytes));
    log_info("making %s on %s", filesystem->name, order->volume_id);
    make_mark(head, order->volume_id);
    int r = write_head(stack, head, error) ?: run_mkfs(stack, filesystem, head, error);
    if (r == 0)
        r = view_remove(stack->attachment_id, VIEW_WITH_HEAD_ASIDE, error);
    return r < 0 ? r : write_head(stack, head, error);
}

/* Without a superblock to read, it cannot be called well. */
static bool has_recorded_errors(int fd)
{
    uint16_t state;

    ioctl(fd, BLKFLSBUF);
    return pread(fd, &state, sizeof(state), EXT4_STATE_OFFSET) != sizeof(state) ||
           le16toh(state) & EXT4_STATE_HAS_ERRORS;
}

/* A whole check takes memory by the size of the filesystem, so a tenant gets one at a time. Its QoS
 * can draw that out for ever, so no other tenant may wait for it. */
struct turn {
    struct list link;
    const char *tenant_id;
};

static pthread_mutex_t turns_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list turns = {&turns, &turns};

static bool take_turn(struct turn *turn)
{
    LOCKED(&turns_lock);

    list_for_each (struct turn, other, &turns, link) {
        if (strcmp(other->tenant_id, turn->tenant_id) == 0)
            return false;
    }
    list_append(&turns, &turn->link);
    return true;
}

static void end_turn(struct turn *turn)
{
    LOCKED(&turns_lock);

    list_remove(&turn->link);
}

static int run_e2fsck(const struct filesystem_order *order, struct error *error)
{
    const bool is_whole = has_recorded_errors(order->fd);
    struct turn turn = {.tenant_id = order->tenant_id};

    if (is_whole && !take_turn(&turn))
        return error_set(error, -EAGAIN,
                         "its ext4 needs a check, and waits for that of another of the tenant's");
    int r = run_tool(order->fd, LIST("e2fsck", "-p", order->stack->disk.node), error);
    if (is_whole)
        end_turn(&turn);
    return r;
}

/* One that e2fsck cannot check, such as one with newer features, is left to the kernel, unless it
 * has recorded an error. */
static int repair_ext4(const struct filesystem_order *order, struct error *error)
{
    int r = await_earlier_tools(order->fd, error) ?: run_e2fsck(order, error);

    if (r <= 0)
        return r;
    if (r >= FSCK_HAS_LEFT_ERRORS &&
        (r & FSCK_WAS_CANCELLED || !devices_are_connected(order->stack->attachment_id)))
        return error_set(error, -EAGAIN, "the check of its ext4 was cut off; %s", error->text);
    if (r & FSCK_COULD_NOT_CHECK ? has_recorded_errors(order->fd) : r & FSCK_HAS_LEFT_ERRORS)
        return error_set(error, -EBUSY,
                         "its ext4 has errors that are not safe to repair unattended; take a "
                         "snapshot, and run fsck on it by hand. %s",
                         error->text);
    log_warning("the filesystem on %s %s; %s", order->volume_id,
                r < FSCK_HAS_LEFT_ERRORS ? "has been repaired" : "could not be checked",
                error->text);
    return 0;
}

int filesystem_provide(const struct filesystem_order *order, const struct filesystem **found,
                       struct error *error)
{
    struct edges edges = {0};
    char type[TYPE_SIZE] = "";

    if (view_remove(order->stack->attachment_id, VIEW_WITH_HEAD_ASIDE, error) < 0)
        return error_set(error, -EAGAIN, "an earlier mkfs is still at work: %s", error->text);
    int r = read_edges(order, &edges, error) ?: find_signature(order->fd, type, error);
    if (r < 0)
        return r;
    if (!*type && (edges.are_zero || edges.have_mark)) {
        *found = order->wanted ?: filesystem_usual;
        return format(order, *found, error);
    }
    *found = filesystem_named(type);
    if (!*found || (order->wanted && *found != order->wanted))
        return error_set(error, -EBUSY, "it holds %s and not %s, and is left as it is",
                         *type ? type : "data",
                         order->wanted ? order->wanted->name : "ext4 or xfs");
    return *found == &ext4 && order->may_write ? repair_ext4(order, error) : 0;
}

int filesystem_grow(const struct filesystem *filesystem, const struct stack *stack, int fd,
                    const char *path, struct error *error)
{
    int r = await_earlier_tools(fd, error);

    if (r < 0)
        return r;
    r = run_tool(fd,
                 filesystem == &xfs ? LIST("xfs_growfs", "-d", path)
                                    : LIST("resize2fs", stack->disk.node),
                 error);
    return r == TOOL_WAS_KILLED ? -EIO : r > 0 ? -EBUSY : r;
}

static bool has_ext4_errors(dev_t device)
{
    char directory[64], count[32];
    struct disk disk;

    if (disk_init_by_number(&disk, device) < 0)
        return false;
    snprintf(directory, sizeof(directory), "/sys/fs/ext4/%s", basename(disk.node));
    return sysfs_read(directory, "errors_count", count, sizeof(count)) == 0 &&
           strcmp(count, "0") != 0;
}

const char *filesystem_find_trouble(dev_t device, const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return "its filesystem has shut down";
    if (has_ext4_errors(device))
        return "its filesystem has errors and needs fsck, which runs when it is next staged for "
               "writing";
    return NULL;
}
