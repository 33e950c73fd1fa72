#include "cli/bench/scratch.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

#include "cli/commands/move.h"
#include "cli/output/terminal.h"
#include "common/text.h"
#include "host/linux/run_state.h"
#include "host/mapping.h"

#define LABEL_KEY "berthctl-bench"
#define NAME_PREFIX "bench-"
#define VOLUMES(key) "tenants", (key)->tenant, "volumes"

enum {
    NAME_DIGITS = 15, /* in hex, so the number fits a file offset */
    LABEL_SIZE = 257,
    FIRST_SERVER_ERROR = 500,
};

/* Only this machine sees its locks. The label has the machine's own name too, since --host can name
 * any host. */
static const char *label_of(char label[LABEL_SIZE], const struct bench *bench)
{
    struct utsname system = {0};

    uname(&system);
    snprintf(label, LABEL_SIZE, "%.128s@%s", bench->key.host, system.nodename);
    return label;
}

static bool read_number(const char *name, uint64_t *number)
{
    if (!text_starts_with(name, NAME_PREFIX))
        return false;
    const char *digits = name + strlen(NAME_PREFIX);
    *number = strtoull(digits, NULL, 16);
    return strspn(digits, "0123456789abcdef") == NAME_DIGITS && !digits[NAME_DIGITS];
}

static int remove_volume(const struct attachment_key *key, struct client_error *error)
{
    const struct mapping_request request = {.key = *key};
    json_auto_t *attachments = NULL;
    int r = attachment_list(key, &attachments, error);

    if (r == -ENOENT)
        return 0;
    for (size_t i = 0; r >= 0 && i < json_array_size(attachments); i++)
        r = mapping_discard(&request, json_array_get(attachments, i), error);
    if (r >= 0)
        r = client_call(key->client, "DELETE",
                        CLIENT_QUERY(CLIENT_PATH(VOLUMES(key), key->volume), "purge", "true"), NULL,
                        NULL, error);
    return MIN(r, 0);
}

static void remove_if_left(const struct bench *bench, const json_t *volume, const char *label)
{
    struct attachment_key key = bench->key;
    struct client_error error;
    uint64_t number;

    key.volume = json_text(volume, "name");
    if (!read_number(key.volume, &number) || json_text_is(volume, "state", "deleting") ||
        !json_text_is(json_object_get(volume, "labels"), LABEL_KEY, label))
        return;
    AUTO(close_fd) int lock = run_state_lock_bench(number);
    if (lock < 0)
        return;
    terminal_note("removing %s, which an earlier run has left", key.volume);
    if (remove_volume(&key, &error) < 0)
        terminal_note("cannot remove %s: %s", key.volume, error.message.text);
}

int scratch_remove_leftovers(struct bench *bench)
{
    const struct attachment_key *key = &bench->key;
    json_auto_t *volumes = NULL;
    char label[LABEL_SIZE];
    int r = client_list(key->client, CLIENT_QUERY(CLIENT_PATH(VOLUMES(key)), "label", LABEL_KEY),
                        &volumes, &bench->call->error);

    label_of(label, bench);
    for (size_t i = 0; r == 0 && i < json_array_size(volumes); i++) {
        remove_if_left(bench, json_array_get(volumes, i), label);
        r = bench_check_signal(bench);
    }
    return r;
}

int scratch_create(struct bench *bench, struct scratch *scratch)
{
    struct invocation *call = bench->call;
    char label[LABEL_SIZE];
    uint64_t number;

    random_bytes(&number, sizeof(number));
    number >>= 64 - 4 * NAME_DIGITS;
    snprintf(scratch->name, sizeof(scratch->name), NAME_PREFIX "%0*" PRIx64, NAME_DIGITS, number);
    bench->key.volume = scratch->name;
    scratch->lock = run_state_lock_bench(number);
    if (scratch->lock < 0)
        return client_fail(&call->error, -EIO, "cannot take a lock in " RUN_STATE_DIRECTORY ": %s",
                           strerror(-scratch->lock));

    json_auto_t *body =
        json_pack("{ss sI s{ss}}", "name", scratch->name, "size_bytes",
                  (json_int_t)bench->size_bytes, "labels", LABEL_KEY, label_of(label, bench));
    int r = body ? place_options(call, body) : usage_error(call, NOT_TEXT);
    if (r < 0)
        return r;
    r = client_call(&call->client, "POST", CLIENT_PATH(VOLUMES(&bench->key)), body,
                    &scratch->volume, &call->error);
    scratch->may_exist = r >= 0 || !call->error.status || call->error.status >= FIRST_SERVER_ERROR;
    return r < 0 ? client_add_context(&call->error, r, "%s", "cannot create a scratch volume") : 0;
}

int scratch_remove(const struct bench *bench, struct scratch *scratch, struct client_error *error)
{
    int r = scratch->may_exist ? remove_volume(&bench->key, error) : 0;

    close_fd(&scratch->lock);
    json_decref(scratch->volume);
    scratch->volume = NULL;
    if (r < 0)
        return client_add_context(
            error, r, "the volume %s may be left, until the next run removes it", scratch->name);
    return 0;
}
