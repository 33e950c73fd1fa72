#include "cli/disk/signatures.h"

#include <errno.h>
#include <glob.h>
#include <linux/blkpg.h>
#include <stdalign.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "blockd/store/disk/engine/format.h"
#include "blockd/store/disk/engine/signature.h"
#include "cli/output/terminal.h"
#include "common/file.h"
#include "common/units.h"
#include "common/zeros.h"

#define REMEDY "; check the path, or erase it with --force"

enum {
    SIGNATURES_MAX = 1024, /* ZFS alone has 512 */
    SCAN_BYTES = 64 * 1024,
    BLKID_SECTOR_BYTES = 512,
};

static int find_next(blkid_probe probe, const char *path, struct error *found)
{
    int r = signature_find_next(probe, found);

    return r < 0 ? error_set(found, r, "cannot read %s to look for signatures", path) : r;
}

/* Lists the files in sysfs that hold the numbers of the device's partitions. */
static void list_partitions(int fd, glob_t *list)
{
    char pattern[64];
    struct stat status;

    if (fstat(fd, &status) < 0 || !S_ISBLK(status.st_mode))
        return;
    snprintf(pattern, sizeof(pattern), "/sys/dev/block/%u:%u/*/partition", major(status.st_rdev),
             minor(status.st_rdev));
    glob(pattern, 0, NULL, list);
}

/* A used disk has old bytes on it, and that is no reason to refuse it. But most files that people
 * would miss have no signature. */
static int require_empty_file(int fd, const char *path, struct error *error)
{
    char data[SCAN_BYTES];
    struct stat status;
    ssize_t bytes = 1;

    if (fstat(fd, &status) == 0 && S_ISBLK(status.st_mode))
        return 0;
    for (off_t offset = 0; bytes > 0; offset += bytes) {
        offset = lseek(fd, offset, SEEK_DATA);
        if (offset < 0 && errno == ENXIO)
            return 0;
        bytes = pread(fd, data, sizeof(data), offset);
        if (bytes > 0 && !is_all_zeros(data, bytes))
            return error_set(error, -EEXIST, "%s is a file with data in it" REMEDY, path);
    }
    return bytes < 0 ? error_set(error, -EIO, "cannot read %s: %m", path) : 0;
}

int signatures_require_none(int fd, const char *path, struct error *error)
{
    AUTO(signature_probe_end) blkid_probe probe = signature_probe_begin(fd);
    AUTO(globfree) glob_t partitions = {0};
    int r = find_next(probe, path, error);

    if (r != 0)
        return r < 0 ? r : error_set(error, -EEXIST, "%s has %s" REMEDY, path, error->text);
    list_partitions(fd, &partitions);
    if (partitions.gl_pathc)
        return error_set(error, -EEXIST, "%s has partitions" REMEDY, path);
    return require_empty_file(fd, path, error);
}

/* A partition that Linux still knew of would be a way into the pool's data. */
static int forget_partitions(int fd, const char *path, struct error *error)
{
    AUTO(globfree) glob_t partitions = {0};

    list_partitions(fd, &partitions);
    for (size_t i = 0; i < partitions.gl_pathc; i++) {
        char number[16] = "";
        read_small_file(partitions.gl_pathv[i], number, sizeof(number));
        struct blkpg_partition partition = {.pno = strtol(number, NULL, 10)};
        struct blkpg_ioctl_arg request = {BLKPG_DEL_PARTITION, 0, sizeof(partition), &partition};
        if (ioctl(fd, BLKPG, &request) < 0 && errno != ENXIO)
            return error_set(error, -errno, "cannot remove partition %d of %s: %m", partition.pno,
                             path);
    }
    return 0;
}

int signatures_wipe(int fd, const char *path, struct error *error)
{
    AUTO(signature_probe_end) blkid_probe probe = signature_probe_begin(fd);
    struct error last = {0};
    int r = forget_partitions(fd, path, error);

    for (unsigned count = 0; r == 0 && (r = find_next(probe, path, error)) > 0; count++) {
        if (count == SIGNATURES_MAX || blkid_do_wipe(probe, false) < 0)
            return error_set(error, -EIO, "cannot erase %s from %s; try `wipefs --all`",
                             error->text, path);
        if (strcmp(last.text, error->text) != 0)
            terminal_note("erased %s", error->text);
        last = *error;
        r = 0;
    }
    return r;
}

bool signatures_has_pool_at(int fd, uint64_t start)
{
    alignas(BLOCK_BYTES) char block[BLOCK_BYTES];

    for (unsigned copy = 0; copy < COPIES; copy++) {
        if (pread(fd, block, sizeof(block), start + superblock_offset(copy)) == sizeof(block) &&
            memcmp(block, MAGIC_SUPERBLOCK, strlen(MAGIC_SUPERBLOCK)) == 0)
            return true;
    }
    return false;
}

int signatures_require_no_pool_in_partitions(int fd, const char *path, struct error *error)
{
    AUTO(signature_probe_end) blkid_probe probe = signature_probe_begin(fd);
    blkid_partlist partitions = probe ? blkid_probe_get_partitions(probe) : NULL;

    for (int i = 0; partitions && i < blkid_partlist_numof_partitions(partitions); i++) {
        blkid_partition partition = blkid_partlist_get_partition(partitions, i);
        uint64_t start = blkid_partition_get_start(partition) * BLKID_SECTOR_BYTES;

        if (signatures_has_pool_at(fd, start))
            return error_set(error, -EEXIST,
                             "partition %d of %s holds a Berth pool; `berthctl pool format "
                             "--force` erases it with all its volumes",
                             blkid_partition_get_partno(partition), path);
    }
    return 0;
}
