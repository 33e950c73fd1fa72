#include <string.h>

#include "cli/core/request.h"
#include "cli/output/file.h"

#define SQLITE_MAGIC "SQLite format 3"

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
    return 0;
}

static int create_backup(struct invocation *call)
{
    static const struct column columns[] = {
        {"FILE", .key = "file"}, {"SIZE", "size_bytes", .format = CELL_SIZE}, {0}};
    const char *path = option_value(call->line, OPTION_FILE);
    struct error *error = &call->error.message;
    int fd = output_file_begin(path, switch_is_on(call, OPTION_FORCE), error);

    if (fd < 0)
        return fd;
    FILE *file = fdopen(fd, "w");
    if (file)
        setvbuf(file, NULL, _IONBF, 0);
    int r = file ? download(call, path, file) : output_file_explain(-errno, error);
    r = output_file_end(fd, r, error);
    if (r == 0) {
        json_auto_t *result = json_pack("{s:o?, s:I}", "file", json_string(path), "size_bytes",
                                        (json_int_t)ftello(file));
        print_reply(call, result, columns);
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
