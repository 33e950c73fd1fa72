#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/core/request.h"
#include "common/atomic_file.h"

#define SQLITE_MAGIC "SQLite format 3"

static struct atomic_file backup;

/* A partial backup holds keys too, so it must not be left behind. */
static void abandon_and_end(int number)
{
    atomic_file_abandon(&backup);
    raise(number);
}

static void catch_signals(void)
{
    const struct sigaction catch = {.sa_handler = abandon_and_end, .sa_flags = SA_RESETHAND};
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};

    for (size_t i = 0; i < ARRAY_COUNT(signals); i++) {
        if (signal(signals[i], SIG_IGN) != SIG_IGN)
            sigaction(signals[i], &catch, NULL);
    }
    signal(SIGXFSZ, SIG_IGN);
}

static int check_target(struct invocation *call, const char *path)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;

    if (strcmp(path, "-") == 0 || (exists && !S_ISREG(status.st_mode)))
        return usage_error(call, "a backup goes into a regular file, which '%s' is not", path);
    if (exists && !switch_is_on(call, OPTION_FORCE))
        return client_fail(&call->error, -EEXIST, "%s exists; --force replaces it", path);
    return 0;
}

static int fail_to_write(struct invocation *call, const char *path, int result)
{
    return client_fail(&call->error, result == -EEXIST ? -EEXIST : -EIO, "cannot write %s: %s",
                       path, strerror(-result));
}

static int download(struct invocation *call, const char *path, FILE *file)
{
    char magic[sizeof(SQLITE_MAGIC)] = "";
    int r = client_download(&call->client, "POST", CLIENT_PATH("backups"), file, &call->error);

    if (ferror(file))
        return client_fail(&call->error, -EIO, "cannot write %s; is its filesystem full?", path);
    if (r < 0)
        return r;
    if (pread(fileno(file), magic, sizeof(magic), 0) < 0 ||
        memcmp(magic, SQLITE_MAGIC, sizeof(magic)) != 0)
        return client_fail(&call->error, -EPROTO, "the answer of %s is not a backup",
                           call->client.server);
    r = atomic_file_finish(&backup, fileno(file), switch_is_on(call, OPTION_FORCE));
    return r < 0 ? fail_to_write(call, path, r) : 0;
}

static int create_backup(struct invocation *call)
{
    static const struct column columns[] = {
        {"FILE", .key = "file"}, {"SIZE", "size_bytes", .format = CELL_SIZE}, {0}};
    const char *path = option_value(call->line, OPTION_FILE);
    int r = check_target(call, path);

    if (r < 0)
        return r;
    catch_signals();
    int fd = atomic_file_begin(&backup, path);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (file)
        setvbuf(file, NULL, _IONBF, 0);
    r = file ? download(call, path, file) : fail_to_write(call, path, fd < 0 ? fd : -errno);
    if (r == 0) {
        json_auto_t *result = json_pack("{s:o?, s:I}", "file", json_string(path), "size_bytes",
                                        (json_int_t)ftello(file));
        print_reply(call, result, columns);
    } else {
        atomic_file_abandon(&backup);
    }
    if (file)
        fclose(file);
    return r;
}

static int adopt(struct invocation *call)
{
    static const struct column columns[] = {
        {"ADOPTED", .key = "adopted"},
        {"ADDED", .key = "added"},
        {"REMOVED", .key = "removed"},
        {"RESENT", .key = "resent"},
        {"REVOKED TOKENS", .key = "revoked_tokens"},
        {"PENDING NODES", .key = "pending_nodes"},
        {0},
    };

    return request_change(call, "POST", CLIENT_PATH("adoptions"),
                          json_pack("{s:b, s:b}", "keep_tokens",
                                    switch_is_on(call, OPTION_KEEP_TOKENS), "drop_missing",
                                    switch_is_on(call, OPTION_DROP_MISSING)),
                          columns);
}

static const struct command commands[] = {
    {"create", NULL, "Saves the catalog and the keys, while the service runs.",
     "The file holds keys, but no data of volumes. It refuses a FILE that exists; "
     "--force\nreplaces it.",
     .required = WITH(FILE), .optional = WITH(FORCE), .run = create_backup},
    {"adopt", NULL, "Brings a restored catalog up to the storage node's newer state.",
     "It revokes all issued tokens, since some may have been revoked after the backup.",
     .optional = WITH(KEEP_TOKENS) | WITH(DROP_MISSING), .run = adopt},
};

const struct command_group backup_group = {
    "backup", "back up the catalog, and resume after a restore", commands, ARRAY_COUNT(commands)};
