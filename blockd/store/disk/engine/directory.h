/* The pool's objects. Each has a numbered slot, by which the journal refers to it. A change needs
 * both the pool's `names_lock` and its `lock`, and either is enough to look. */
#pragma once

#include "blockd/store/disk/engine/containers.h"
#include "blockd/store/disk/engine/pace.h"
#include "blockd/store/disk/engine/tree.h"

struct object {
    char name[DISK_NAME_SIZE];
    _Atomic(struct node *) root;
    atomic_bool is_gone; /* it has been deleted, but still has users */
    bool thick;
    bool is_damaged; /* constant once the pool is open */
    uint32_t slot, family;
    uint64_t size_bytes;

    /* Under the pool's lock. */
    unsigned users;
    unsigned unsettled_shares; /* overwrites that began before them may still be under way */
    uint64_t share_count;
    int64_t reserved_pages;
    struct pace pace;
    struct list fold_link; /* see fold.h */
    uint64_t fold_index;
};

struct directory {
    struct node *pages[DIRECTORY_PAGES]; /* a page that has never been used is NULL */
    struct bitset free_slots;
    void *names; /* an index of the objects */
    size_t count;
};

int directory_init(struct directory *directory);

/* Deletes all objects from memory. */
void directory_clear_locked(struct disk *disk);

/* The pages from this one on have never been used. */
size_t directory_page_count(const struct directory *directory);

struct object *directory_find(const struct directory *directory, const char *name);
struct object *directory_at(const struct directory *directory, uint32_t slot);

/* Prepares the slot's page for a change, and makes that page if there is none. */
struct node *directory_touch_locked(struct disk *disk, uint32_t slot);

/* Puts a new object with an empty map into a free slot of a page that exists. Returns NULL if its
 * name is taken, or if the pool has failed for lack of memory. */
struct object *directory_add_locked(struct disk *disk, uint32_t slot,
                                    const struct disk_object *description);

/* What RECORD_PUT and RECORD_DELETE do. The first returns false for a record that cannot be right.
 */
bool directory_put_locked(struct disk *disk, uint32_t slot, const struct disk_object *description,
                          uint32_t source);
void directory_delete_locked(struct disk *disk, uint32_t slot);

/* Returns the object with one more user, or NULL. It takes the locks itself. */
struct object *object_acquire(struct disk *disk, const char *name);
void object_release(struct disk *disk, struct object *object);
void object_release_locked(struct object *object);

struct disk_object object_describe(const struct object *object);

struct stored_description description_encode(const struct disk_object *description);
bool description_decode(const struct stored_description *stored, struct disk_object *description);

/* A thick object has a reserve for every cluster and node that it does not have to itself. */

/* What an object of that size takes when it is fully written, in pages. */
int64_t thick_pages_for(uint64_t size_bytes);

void object_set_reserve_locked(struct disk *disk, struct object *object, int64_t pages);

/* For when the object may share all that it has. survey_families() finds out the truth. */
void object_reserve_all_locked(struct disk *disk, struct object *object);

/* Returns how many of those pages came from the reserve. */
int64_t object_spend_reserve_locked(struct disk *disk, struct object *object, int64_t pages);
