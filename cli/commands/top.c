/* `berthctl top`: shows the IO rates of tenants and volumes, and refreshes them. */
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>

#include "cli/core/request.h"
#include "common/units.h"

#define CLEAR_SCREEN "\033[H\033[J"

enum {
    DEFAULT_INTERVAL_SECONDS = 2,
    INTERVAL_LIMIT_SECONDS = 3600,
    SPARE_LINES = 2, /* for the titles and the cursor */
};

static const struct column columns[] = {
    {"TENANT", .key = "tenant"},
    {"VOLUME", "volume", .absent = "(all)"},
    {"R-IOPS", .key = "io.read.iops"},
    {"W-IOPS", .key = "io.write.iops"},
    {"READ/S", "io.read.bytes_per_second", .format = CELL_SIZE},
    {"WRITE/S", "io.write.bytes_per_second", .format = CELL_SIZE},
    {"R-P99-US", .key = "io.read.latency_us.p99"},
    {"W-P99-US", .key = "io.write.latency_us.p99"},
    {0},
};

static bool is_volume(const json_t *item)
{
    return *json_text(item, "volume_id");
}

static double iops_of(const json_t *item)
{
    return json_number_value(json_lookup(item, "io.read.iops")) +
           json_number_value(json_lookup(item, "io.write.iops"));
}

/* Tenants come before volumes, and the busiest first. Ties go by name, so that idle lines do not
 * jump about. */
static int compare_items(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;

    if (is_volume(a) != is_volume(b))
        return is_volume(a) - is_volume(b);
    if (iops_of(a) != iops_of(b))
        return iops_of(a) > iops_of(b) ? -1 : 1;
    return strcmp(json_text(a, "tenant"), json_text(b, "tenant"))
               ?: strcmp(json_text(a, "volume"), json_text(b, "volume"));
}

/* Returns at most `limit` rows, or NULL if memory runs out. Tenants leave up to half of the rows
 * for volumes. */
static json_t *choose_rows(const json_t *items, size_t limit)
{
    size_t count = json_array_size(items), volumes = 0;
    json_t **sorted = calloc(count + 1, sizeof(json_t *));

    if (!sorted)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = json_array_get(items, i);
        volumes += is_volume(sorted[i]);
    }
    qsort(sorted, count, sizeof(json_t *), compare_items);

    json_t *rows = json_array();
    for (size_t i = 0; i < count && json_array_size(rows) < limit; i++) {
        if (is_volume(sorted[i]) || i < limit - MIN(volumes, limit / 2))
            json_array_append(rows, sorted[i]);
    }
    free(sorted);
    return rows;
}

static int print_table(struct invocation *call, const json_t *items, bool is_first)
{
    struct winsize window;
    bool is_screen = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > SPARE_LINES;
    json_auto_t *rows =
        choose_rows(items, is_screen ? (size_t)window.ws_row - SPARE_LINES : SIZE_MAX);

    if (!rows)
        return client_fail(&call->error, -ENOMEM, "out of memory");
    fputs(is_screen ? CLEAR_SCREEN : is_first ? "" : "\n", stdout);
    table_print(columns, rows);
    return 0;
}

static int show_round(struct invocation *call, const char *tenant, bool is_first)
{
    struct client_path path =
        tenant ? CLIENT_PATH("tenants", tenant, "activity") : CLIENT_PATH("activity");
    json_auto_t *items = NULL;
    int r = client_list(&call->client, path, &items, &call->error);

    if (r < 0 || !call->json)
        return r < 0 ? r : print_table(call, items, is_first);
    json_dumpf(items, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
    return 0;
}

static int positive_option(struct invocation *call, enum option_id id, uint64_t most,
                           uint64_t *value)
{
    const char *text = option_value(call->line, id);

    if (text && parse_count(text, 1, most, value) < 0)
        return usage_error(call, "--%s takes a whole number from 1 to %" PRIu64 ", not '%s'",
                           option_specs[id].name, most, text);
    return 0;
}

static int run_top(struct invocation *call)
{
    uint64_t seconds = DEFAULT_INTERVAL_SECONDS, rounds = UINT64_MAX;
    const char *tenant;
    int r = tenant_or_all(call, &tenant);

    if (r == 0)
        r = positive_option(call, OPTION_INTERVAL, INTERVAL_LIMIT_SECONDS, &seconds);
    if (r == 0)
        r = positive_option(call, OPTION_ROUNDS, UINT32_MAX, &rounds);
    /* main() reports output that cannot be written. */
    for (uint64_t round = 0; r == 0 && round < rounds && fflush(stdout) == 0; round++) {
        if (round)
            sleep(seconds);
        r = show_round(call, tenant, round == 0);
    }
    return r;
}

static const struct command command = {
    .summary = "Shows the rates of tenants and attached volumes, busiest first, until Ctrl-C.",
    .details = "It shows the tenant's, or everyone's with --all or without a tenant. --json prints "
               "a\nline for each update.",
    .optional = WITH(INTERVAL) | WITH(ROUNDS) | WITH(ALL),
    .run = run_top,
};

const struct command_group top_group = {"top", "live rates of tenants and volumes", &command, 1};
