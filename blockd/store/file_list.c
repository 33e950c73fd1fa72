/* What a pool's directory holds. Files whose names do not start with an ID are not ours. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "blockd/store/file_pool.h"

/* Returns the rest of the name. */
static const char *split_name(const char *name, char id[ID_SIZE])
{
    snprintf(id, ID_SIZE, "%.*s", ID_SIZE - 1, name);
    return name + strlen(id);
}

static int is_ours(const struct dirent *file)
{
    char id[ID_SIZE];
    const char *suffix = split_name(file->d_name, id);

    return (id_is_valid(id, "vol") || id_is_valid(id, "snp")) &&
           (!*suffix || file_fill_has_suffix(suffix));
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int describe(const struct file_pool *files, const char *name, struct pool_entry *entry)
{
    struct stat status;

    if (*split_name(name, entry->id)) {
        entry->has_unpublished = true;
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
        if (strncmp(name, after_id, ID_SIZE - 1) <= 0)
            continue;
        bool is_next = !count || strncmp(name, entries[count - 1].id, ID_SIZE - 1) != 0;
        if (is_next && count == capacity)
            break;
        if (is_next)
            entries[count++] = (struct pool_entry){0};
        r = describe(files, name, &entries[count - 1]);
    }
    while (total)
        free(found[--total]);
    free(found);
    return r < 0 ? r : (int)count;
}
