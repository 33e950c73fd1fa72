#include "blockd/store/disk/engine/signature.h"

#include <errno.h>
#include <stdbool.h>

/* It looks as wipefs does: also for superblocks with a bad checksum, and for a GPT without its MBR.
 */
blkid_probe signature_probe_begin(int fd)
{
    blkid_probe probe = blkid_new_probe();

    if (!probe || blkid_probe_set_device(probe, fd, 0, 0) < 0) {
        blkid_free_probe(probe);
        return NULL;
    }
    blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_MAGIC |
                                                 BLKID_SUBLKS_BADCSUM);
    blkid_probe_enable_partitions(probe, true);
    blkid_probe_set_partitions_flags(probe, BLKID_PARTS_MAGIC | BLKID_PARTS_FORCE_GPT);
    return probe;
}

int signature_find_next(blkid_probe probe, struct error *found)
{
    const char *type = "unknown";
    int r = probe ? blkid_do_probe(probe) : -1;

    if (r < 0)
        return -EIO;
    if (r > 0)
        return 0;
    if (blkid_probe_lookup_value(probe, "TYPE", &type, NULL) == 0)
        return error_set(found, 1, "a signature of %s", type);
    blkid_probe_lookup_value(probe, "PTTYPE", &type, NULL);
    return error_set(found, 1, "a %s partition table", type);
}
