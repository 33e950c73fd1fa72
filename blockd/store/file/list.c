/* Lists a pool's directory. Files whose names do not start with an ID are not Berth's. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "blockd/store/file/pool.h"

static int is_ours(const struct dirent *file)
{
    char id[ID_SIZE];

    return pool_split_own_name(file->d_name, id) != NULL;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int describe(const struct file_pool *files, const char *name, struct pool_entry *entry)
{
    struct stat status;

    if (name[ID_SIZE - 1]) {
        entry->has_uncommitted_copy = true;
        return 0;
    }
    if (fstatat(files->directory_fd, name, &status, 0) < 0)
        return errno == ENOENT ? 0 : -errno;
    entry->has_data = true;
    entry->size_bytes = status.st_size;
    return 0;
}

int file_list(struct pool *pool, const char *after_id, struct pool_entry *entries, size_t capacity)
{
    const struct file_pool *files = file_pool_of(pool);
    struct dirent **found;
    size_t count = 0;
    int r = 0, total = scandirat(files->directory_fd, ".", &found, is_ours, compare_names);

    if (total < 0)
        return -errno;
    for (int i = 0; r == 0 && i < total; i++) {
        const char *name = found[i]->d_name;
        char id[ID_SIZE];

        pool_split_name(name, id);
        if (strcmp(id, after_id) <= 0)
            continue;
        struct pool_entry *entry = pool_entry_for(id, entries, &count, capacity);
        if (!entry)
            break;
        r = describe(files, name, entry);
    }
    while (total)
        free(found[--total]);
    free(found);
    return r < 0 ? r : (int)count;
}
