#include "host/linux/run_state.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "common/file.h"
#include "common/id.h"
#include "common/retry.h"

#define DIRECTORY RUN_STATE_DIRECTORY
#define LOCK_PATH DIRECTORY "/lock"
#define TABLES_LOCK_PATH DIRECTORY "/tables.lock"
#define BENCH_LOCK_PATH DIRECTORY "/bench.lock"
#define AGENT_LOCK_PATH DIRECTORY "/agent.lock"
#define AGENT_HOST_PATH DIRECTORY "/agent.host"

enum {
    LOCK_POLL_MS = 50
};

static const char *const note_directories[] = {
    [NOTE_MAPPED] = DIRECTORY "/mapped",   [NOTE_MULTIPATH] = DIRECTORY "/stacked",
    [NOTE_GROUPED] = DIRECTORY "/grouped", [NOTE_HEALTH] = DIRECTORY "/health",
    [NOTE_KEYED] = DIRECTORY "/keyed",
};

/* The lock on all groups is an exclusive flock() of the file. The lock on one group is a shared
 * flock(), plus an OFD lock on one byte that the group's name hashes to. A process that waits for
 * all groups holds a read lock on byte 0. That keeps new group locks out, which could otherwise
 * starve it. */
static bool try_all(int fd)
{
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_len = 1});
    return flock(fd, LOCK_EX | LOCK_NB) == 0;
}

static bool try_group(int fd, const char *group)
{
    struct flock waiter = {.l_type = F_WRLCK, .l_len = 1}, byte = waiter;
    uint64_t hash = 0;

    while (*group)
        hash = hash * 131 + (unsigned char)*group++;
    byte.l_start = 1 + hash % (INT64_MAX - 1);
    if (fcntl(fd, F_OFD_GETLK, &waiter) == 0 && waiter.l_type == F_UNLCK &&
        flock(fd, LOCK_SH | LOCK_NB) == 0 && fcntl(fd, F_OFD_SETLK, &byte) == 0)
        return true;
    flock(fd, LOCK_UN);
    return false;
}

static int take_lock(const char *path, const char *group, unsigned seconds, const char *holder,
                     struct error *error)
{
    struct retry retry = retry_for(seconds, LOCK_POLL_MS);
    int r = make_directories(DIRECTORY, 0700);
    AUTO(close_fd) int fd = r < 0 ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_set(error, -EIO, "cannot lock %s: %s", path, strerror(r < 0 ? -r : errno));
    do {
        if (group ? try_group(fd, group) : try_all(fd))
            return move_fd(&fd);
    } while (retry_wait(&retry));
    return error_set(error, -EBUSY, "another %s still holds %s", holder, path);
}

int run_state_lock(const char *group, unsigned seconds, struct error *error)
{
    return take_lock(LOCK_PATH, group, seconds, "map or unmap", error);
}

static int lock_byte(const char *path, off_t offset, bool waits)
{
    struct flock byte = {.l_type = F_WRLCK, .l_start = offset, .l_len = 1};
    AUTO(close_fd) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0 || fcntl(fd, waits ? F_OFD_SETLKW : F_OFD_SETLK, &byte) < 0)
        return -errno;
    return move_fd(&fd);
}

int run_state_lock_table(unsigned minor_number, bool waits)
{
    return lock_byte(TABLES_LOCK_PATH, minor_number, waits);
}

int run_state_lock_bench(uint64_t number)
{
    return make_directories(DIRECTORY, 0700) ?: lock_byte(BENCH_LOCK_PATH, number, false);
}

static int write_text(const char *path, const char *text, struct error *error)
{
    int r = write_private_file(path, text, strlen(text));

    return r < 0 ? error_set(error, -EIO, "cannot write %s: %s", path, strerror(-r)) : 0;
}

static bool holds_text(const char *path, const char *wanted)
{
    char text[RUN_STATE_LABEL_SIZE];

    return read_small_file(path, text, sizeof(text)) >= 0 && (!wanted || strcmp(text, wanted) == 0);
}

static int note_path(char path[PATH_MAX], enum note_kind kind, const char *id)
{
    return id_is_valid(id, NULL) ? path_join(path, note_directories[kind], id) : -EINVAL;
}

int run_state_write(enum note_kind kind, const char *id, const char *label, struct error *error)
{
    char path[PATH_MAX];
    int r = note_path(path, kind, id) ?: make_directories(note_directories[kind], 0700);

    if (r < 0)
        return error_set(error, -EIO, "cannot write to %s: %s", note_directories[kind],
                         strerror(-r));
    return write_text(path, label, error);
}

void run_state_remove(enum note_kind kind, const char *id)
{
    char path[PATH_MAX];

    if (note_path(path, kind, id) == 0)
        unlink(path);
}

void run_state_remove_all(const char *id)
{
    for (enum note_kind kind = 0; kind < ARRAY_COUNT(note_directories); kind++)
        run_state_remove(kind, id);
}

bool run_state_read(enum note_kind kind, const char *id, char label[RUN_STATE_LABEL_SIZE])
{
    char path[PATH_MAX];

    return note_path(path, kind, id) == 0 &&
           read_small_file(path, label, RUN_STATE_LABEL_SIZE) >= 0;
}

bool run_state_has(enum note_kind kind, const char *id, const char *label)
{
    char path[PATH_MAX];

    return note_path(path, kind, id) == 0 && holds_text(path, label);
}

json_t *run_state_list(enum note_kind kind, const char *label)
{
    DIR *notes = opendir(note_directories[kind]);
    json_t *ids = json_array();

    for (const struct dirent *entry; notes && (entry = readdir(notes));) {
        if (run_state_has(kind, entry->d_name, label))
            json_array_append_new(ids, json_string(entry->d_name));
    }
    if (notes)
        closedir(notes);
    return ids;
}

/* Waits up to a second, since run_state_has_agent() briefly takes the same lock to test it. */
int run_state_become_agent(struct error *error)
{
    int fd = take_lock(AGENT_LOCK_PATH, NULL, 1, "berth-agent", error);

    if (fd >= 0)
        unlink(AGENT_HOST_PATH);
    return fd;
}

int run_state_name_agents_host(const char *host_id, struct error *error)
{
    return write_text(AGENT_HOST_PATH, host_id, error);
}

bool run_state_has_agent(const char *host_id)
{
    if (host_id && !holds_text(AGENT_HOST_PATH, host_id))
        return false;
    AUTO(close_fd) int fd = open(AGENT_LOCK_PATH, O_RDONLY | O_CLOEXEC);
    /* Test with a shared lock, or two processes that ask at once would take each other for the
     * agent. */
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}
