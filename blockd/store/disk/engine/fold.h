/* When a snapshot has been deleted, an entry may be the last user of its base, and so hold two
 * clusters for one cluster's data. Folding copies the base's blocks into the entry's own cluster,
 * and frees the base. It needs no free space, and changes nothing that a read could see. */
#pragma once

#include "blockd/store/disk/engine/background.h"
#include "blockd/store/disk/engine/directory.h"
#include "blockd/store/disk/engine/disk.h"

struct folder {
    struct list objects; /* which take turns */
    struct background thread;
    struct disk_pacer pacer;
};

void folder_init(struct disk *disk);

/* Drops the objects that are left, once the thread has ended. */
void folder_done_locked(struct folder *folder);

/* Has the whole object searched for entries to fold. */
void fold_later_locked(struct disk *disk, struct object *object);
