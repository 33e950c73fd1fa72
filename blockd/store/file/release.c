/* Frees a deleted file in steps. Otherwise the filesystem would free all of its fragments at once,
 * and other volumes' first writes would wait for that. The file has no name any more, so a crash
 * leaves nothing behind. */
#include <fcntl.h>
#include <sys/stat.h>

#include "blockd/store/copier.h"
#include "blockd/store/file/pool.h"
#include "blockd/store/file/store.h"

struct release {
    struct chore chore;
    int fd;
    uint64_t offset;
};

/* Returns 0 if what is left can be freed at once. */
static uint64_t find_end_of_step(int fd, uint64_t offset)
{
    struct file_fragments fragments = {0};

    return file_list_fragments(fd, offset, INT64_MAX, &fragments) == 0 &&
                   fragments.count == FILE_FRAGMENTS_AT_ONCE
               ? fragments.end
               : 0;
}

static bool free_some(struct chore *chore)
{
    struct release *release = CONTAINER_OF(chore, struct release, chore);
    uint64_t start = release->offset, end = release->offset = find_end_of_step(release->fd, start);

    return end && fallocate(release->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start,
                            end - start) == 0;
}

static void free_rest(struct chore *chore)
{
    struct release *release = CONTAINER_OF(chore, struct release, chore);

    close(release->fd);
    free(release);
}

/* A backup may have linked the file, or be reading it. A lease is given only to a file's sole
 * user. */
static bool is_ours_alone(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && !status.st_nlink && fcntl(fd, F_SETLEASE, F_WRLCK) == 0 &&
           fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

void file_release(struct copier *copier, int *fd)
{
    struct release *release =
        find_end_of_step(*fd, 0) && is_ours_alone(*fd) ? malloc(sizeof(*release)) : NULL;

    if (!release)
        return;
    *release = (struct release){{.step = free_some, .end = free_rest}, .fd = move_fd(fd)};
    copier_add_chore(copier, &release->chore);
}
