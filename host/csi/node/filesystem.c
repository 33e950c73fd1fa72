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
#include "host/csi/node/dm_wrapper.h"
#include "host/devices.h"
#include "host/linux/sysfs.h"

/* A blank device has this many zeros at both ends. */
#define EDGE_BYTES MIB

/* What an interrupted mkfs leaves behind could not be told from a user's data. So while mkfs runs,
 * the device's head holds this mark, and mkfs writes its own head elsewhere (see
 * DM_WRAPPER_FOR_MKFS). One last write replaces the mark with that head. A filesystem that can be
 * mounted therefore never has the mark. */
#define MARK_FORMAT "berth-csi, format 1: making a filesystem on %s\n"

enum {
    LOCK_SECONDS = 30,
    LOCK_POLL_MS = 100,
    TYPE_SIZE = 32,
    OUTPUT_SIZE = 300,
};

/* Bits of fsck's exit status. */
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
/* mkfs.xfs refuses less than 300 MiB. nouuid is needed because a clone has the UUID of its
 * source. */
static const struct filesystem xfs = {"xfs", 304 * MIB, "nouuid", "xfs_repair"};

const struct filesystem *const filesystem_default = &ext4;

const struct filesystem *filesystem_named(const char *name)
{
    return strcmp(name, ext4.name) == 0 ? &ext4 : strcmp(name, xfs.name) == 0 ? &xfs : NULL;
}

/* Runs a program and returns its exit status. Unless that is 0, `error` gets what the program has
 * printed. The program keeps the device open and locked, even if this process is killed. */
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
    struct retry retry = retry_for(LOCK_SECONDS, LOCK_POLL_MS);

    do {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return 0;
    } while (retry_wait(&retry));
    return error_set(error, -EAGAIN,
                     "an earlier check, growth or another program has the device locked");
}

static void make_mark(char mark[DM_WRAPPER_HEAD_BYTES], const char *volume_id)
{
    memset(mark, 0, DM_WRAPPER_HEAD_BYTES);
    snprintf(mark, DM_WRAPPER_HEAD_BYTES, MARK_FORMAT, volume_id);
}

struct edges {
    bool are_zero, have_mark;
};

static int read_edges(const struct filesystem_spec *spec, struct edges *edges, struct error *error)
{
    const size_t bytes = MIN(EDGE_BYTES, spec->multipath->bytes);
    AUTO(free_text) char *both = malloc(2 * bytes);
    char mark[DM_WRAPPER_HEAD_BYTES];

    if (!both)
        return error_set(error, -ENOMEM, "out of memory");
    /* These reads have to reach the volume and not the page cache. They must also start no
     * readahead, which could race with mkfs. */
    ioctl(spec->fd, BLKFLSBUF);
    posix_fadvise(spec->fd, 0, 0, POSIX_FADV_RANDOM);
    errno = EIO; /* for a read that fails part way */
    if (pread(spec->fd, both, bytes, 0) != (ssize_t)bytes ||
        pread(spec->fd, both + bytes, bytes, spec->multipath->bytes - bytes) != (ssize_t)bytes)
        return error_set(error, -EAGAIN, "cannot read the device, so it is left as it is: %m");
    make_mark(mark, spec->volume_id);
    edges->have_mark = memcmp(both, mark, DM_WRAPPER_HEAD_BYTES) == 0;
    edges->are_zero = !*both && memcmp(both, both + 1, 2 * bytes - 1) == 0;
    return 0;
}

/* Gives an empty `type` if libblkid recognises nothing on the device. */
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

static int write_head(const struct multipath *multipath, const char head[DM_WRAPPER_HEAD_BYTES],
                      struct error *error)
{
    AUTO(close_fd) int fd = open(multipath->disk.node, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || ioctl(fd, BLKFLSBUF) < 0 ||
        pwrite(fd, head, DM_WRAPPER_HEAD_BYTES, 0) != DM_WRAPPER_HEAD_BYTES || fsync(fd) < 0)
        return error_set(error, -EIO, "cannot write to %s: %m", multipath->disk.node);
    return 0;
}

/* Gives the head of the new filesystem, for the caller to write. All the rest is durable by
 * then. */
static int run_mkfs(const struct multipath *multipath, const struct filesystem *filesystem,
                    char head[DM_WRAPPER_HEAD_BYTES], struct error *error)
{
    struct block_device wrapper;
    int r = dm_wrapper_provide(multipath, DM_WRAPPER_FOR_MKFS, &wrapper, error);

    if (r < 0)
        return r;
    AUTO(close_fd) int fd = open(wrapper.node, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(error, -EIO, "cannot open %s: %m", wrapper.node);
    r = run_tool(fd,
                 filesystem == &xfs
                     ? LIST("mkfs.xfs", "-qfK", wrapper.node)
                     : LIST("mkfs.ext4", "-qF", "-b4096", "-m0", "-Enodiscard", wrapper.node),
                 error);
    if (r > 0)
        return error_set(error, -EIO, "cannot make the filesystem; %s", error->text);
    if (r == 0 && (fsync(fd) < 0 || ioctl(fd, BLKFLSBUF) < 0 ||
                   pread(fd, head, DM_WRAPPER_HEAD_BYTES, 0) != DM_WRAPPER_HEAD_BYTES))
        return error_set(error, -EIO, "cannot finish the new filesystem: %m");
    return r;
}

static int format(const struct filesystem_spec *spec, const struct filesystem *filesystem,
                  struct error *error)
{
    const struct multipath *multipath = spec->multipath;
    char least[SIZE_TEXT_SIZE], head[DM_WRAPPER_HEAD_BYTES];

    if (!spec->may_write)
        return error_set(error, -EBUSY, "it has no filesystem, and is read-only");
    if (multipath->bytes < filesystem->least_bytes)
        return error_set(error, -EBUSY, "it is too small for %s, which needs %s", filesystem->name,
                         format_size(least, filesystem->least_bytes));
    log_info("making %s on %s", filesystem->name, spec->volume_id);
    make_mark(head, spec->volume_id);
    int r = write_head(multipath, head, error) ?: run_mkfs(multipath, filesystem, head, error);
    if (r == 0)
        r = dm_wrapper_remove(multipath->attachment_id, DM_WRAPPER_FOR_MKFS, error);
    return r < 0 ? r : write_head(multipath, head, error);
}

/* A superblock that cannot be read counts as having errors. */
static bool has_recorded_errors(int fd)
{
    uint16_t state;

    ioctl(fd, BLKFLSBUF);
    return pread(fd, &state, sizeof(state), EXT4_STATE_OFFSET) != sizeof(state) ||
           le16toh(state) & EXT4_STATE_HAS_ERRORS;
}

/* A full e2fsck takes memory in proportion to the filesystem, so each tenant may run only one at a
 * time. The limit is per tenant because a tenant's QoS can make its check last for ever, and no
 * other tenant may have to wait for that. */
struct full_check {
    struct list link;
    const char *tenant_id;
};

static pthread_mutex_t full_checks_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list full_checks = {&full_checks, &full_checks};

static bool begin_full_check(struct full_check *full_check)
{
    LOCKED(&full_checks_lock);

    list_for_each (struct full_check, other, &full_checks, link) {
        if (strcmp(other->tenant_id, full_check->tenant_id) == 0)
            return false;
    }
    list_append(&full_checks, &full_check->link);
    return true;
}

static void end_full_check(struct full_check *full_check)
{
    LOCKED(&full_checks_lock);

    list_remove(&full_check->link);
}

static int run_e2fsck(const struct filesystem_spec *spec, struct error *error)
{
    const bool is_full = has_recorded_errors(spec->fd);
    struct full_check full_check = {.tenant_id = spec->tenant_id};

    if (is_full && !begin_full_check(&full_check))
        return error_set(error, -EAGAIN,
                         "its ext4 needs a check, and waits for that of another of the tenant's");
    int r = run_tool(spec->fd, LIST("e2fsck", "-p", spec->multipath->disk.node), error);
    if (is_full)
        end_full_check(&full_check);
    return r;
}

/* A filesystem that e2fsck cannot check, such as one with newer features, is left for the kernel to
 * mount, unless it has recorded an error. */
static int repair_ext4(const struct filesystem_spec *spec, struct error *error)
{
    int r = await_earlier_tools(spec->fd, error) ?: run_e2fsck(spec, error);

    if (r <= 0)
        return r;
    if (r >= FSCK_HAS_LEFT_ERRORS &&
        (r & FSCK_WAS_CANCELLED || !devices_are_connected(spec->multipath->attachment_id)))
        return error_set(error, -EAGAIN, "the check of its ext4 was cut off; %s", error->text);
    if (r & FSCK_COULD_NOT_CHECK ? has_recorded_errors(spec->fd) : r & FSCK_HAS_LEFT_ERRORS)
        return error_set(error, -EBUSY,
                         "its ext4 has errors that are not safe to repair unattended; take a "
                         "snapshot, and run fsck on it by hand. %s",
                         error->text);
    log_warning("the filesystem on %s %s; %s", spec->volume_id,
                r < FSCK_HAS_LEFT_ERRORS ? "has been repaired" : "could not be checked",
                error->text);
    return 0;
}

int filesystem_provide(const struct filesystem_spec *spec, const struct filesystem **found,
                       struct error *error)
{
    struct edges edges = {0};
    char type[TYPE_SIZE] = "";

    if (dm_wrapper_remove(spec->multipath->attachment_id, DM_WRAPPER_FOR_MKFS, error) < 0)
        return error_set(error, -EAGAIN, "an earlier mkfs is still at work: %s", error->text);
    int r = read_edges(spec, &edges, error) ?: find_signature(spec->fd, type, error);
    if (r < 0)
        return r;
    if (!*type && (edges.are_zero || edges.have_mark)) {
        *found = spec->wanted ?: filesystem_default;
        return format(spec, *found, error);
    }
    *found = filesystem_named(type);
    if (!*found || (spec->wanted && *found != spec->wanted))
        return error_set(error, -EBUSY, "it holds %s and not %s, and is left as it is",
                         *type ? type : "data", spec->wanted ? spec->wanted->name : "ext4 or xfs");
    return *found == &ext4 && spec->may_write ? repair_ext4(spec, error) : 0;
}

int filesystem_grow(const struct filesystem *filesystem, const struct multipath *multipath, int fd,
                    const char *path, struct error *error)
{
    int r = await_earlier_tools(fd, error);

    if (r < 0)
        return r;
    r = run_tool(fd,
                 filesystem == &xfs ? LIST("xfs_growfs", "-d", path)
                                    : LIST("resize2fs", multipath->disk.node),
                 error);
    return r == TOOL_WAS_KILLED ? -EIO : r > 0 ? -EBUSY : r;
}

static bool has_ext4_errors(dev_t device)
{
    char directory[64], count[32];
    struct block_device disk;

    if (block_device_init_by_number(&disk, device) < 0)
        return false;
    snprintf(directory, sizeof(directory), "/sys/fs/ext4/%s", basename(disk.node));
    return sysfs_read(directory, "errors_count", count, sizeof(count)) == 0 &&
           strcmp(count, "0") != 0;
}

const char *filesystem_find_fault(dev_t device, const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return "its filesystem has shut down";
    if (has_ext4_errors(device))
        return "its filesystem has errors and needs fsck, which runs when it is next staged for "
               "writing";
    return NULL;
}
