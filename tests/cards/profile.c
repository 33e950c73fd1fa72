#include "tests/cards/profile.h"

#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/macros.h"
#include "tests/cards/rings.h"

enum {
    LINE_BYTES = 512,
    MAX_INCLUDES = 4,
};

#define BLANKS " \t\n"

struct profile card;

#define FIELD(name) #name, &card.name
static const struct {
    const char *name;
    int *value;
} fields[] = {
    {FIELD(vendor_id)},
    {FIELD(iwarp)},
    {FIELD(qp_command_us)},
    {FIELD(send_completion_ms)},
    {FIELD(max_qp_wr)},
    {FIELD(max_cqe)},
    {FIELD(max_sge)},
    {FIELD(max_recv_sge)},
    {FIELD(max_sge_rd)},
    {FIELD(max_inline)},
    {FIELD(max_srq_wr)},
    {FIELD(max_srq_sge)},
    {FIELD(max_qp_rd_atom)},
    {FIELD(max_qp_init_rd_atom)},
    {FIELD(lowers_read_depth)},
    {FIELD(claims_windows)},
    {FIELD(has_alloc_mw)},
    {FIELD(reports_last_wqe)},
    {FIELD(opcode_error)},
    {FIELD(full_error)},
    {FIELD(size_error)},
    {FIELD(early_send_error)},
    {FIELD(doorbell_error)},
    {FIELD(late_send_error)},
    {FIELD(late_recv_error)},
    {FIELD(read_needs_remote_write)},
    {FIELD(accept_awaits_peer)},
    {FIELD(destroy_awaits_peer)},
    {FIELD(srq_needs_sge)},
    {FIELD(keeps_stale_length)},
    {FIELD(uses_first_sge)},
    {FIELD(divides_by_mtu)},
    {FIELD(peeks_at_write_send)},
};

static const struct {
    const char *word;
    int value;
} words[] = {
    {"yes", 1},           {"no", 0},          {"EINVAL", EINVAL},
    {"-EINVAL", -EINVAL}, {"ENOMEM", ENOMEM}, {"-ENOMEM", -ENOMEM},

};

static const char *const opcodes[] = {
    [IBV_WR_RDMA_WRITE] = "WRITE",
    [IBV_WR_RDMA_WRITE_WITH_IMM] = "WRITE_WITH_IMM",
    [IBV_WR_SEND] = "SEND",
    [IBV_WR_SEND_WITH_IMM] = "SEND_WITH_IMM",
    [IBV_WR_RDMA_READ] = "READ",
    [IBV_WR_ATOMIC_CMP_AND_SWP] = "CMP_AND_SWP",
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = "FETCH_AND_ADD",
    [IBV_WR_LOCAL_INV] = "LOCAL_INV",
    [IBV_WR_BIND_MW] = "BIND_MW",
    [IBV_WR_SEND_WITH_INV] = "SEND_WITH_INV",
};

const char *opcode_name(unsigned opcode)
{
    return opcode < ARRAY_COUNT(opcodes) ? opcodes[opcode] : "an unknown opcode";
}

static bool parse_value(const char *word, int *value)
{
    char *end;

    for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
        if (strcmp(word, words[i].word) == 0) {
            *value = words[i].value;
            return true;
        }
    }
    *value = strtol(word, &end, 0);
    return !*end;
}

static bool add_opcode(const char *word)
{
    for (size_t i = 0; i < ARRAY_COUNT(opcodes); i++) {
        if (strcmp(word, opcodes[i]) == 0) {
            card.opcodes |= 1 << i;
            return true;
        }
    }
    return false;
}

static bool set(const char *name, const char *word)
{
    if (strcmp(name, "opcodes") == 0)
        return add_opcode(word);
    if (strcmp(name, "rings") == 0) {
        card.rings = rings_find(word);
        return card.rings;
    }
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
        if (strcmp(name, fields[i].name) == 0)
            return parse_value(word, fields[i].value);
    }
    return false;
}

static void read_file(const char *path, unsigned depth);

static void include(const char *from, const char *name, unsigned depth)
{
    const char *slash = strrchr(from, '/');
    char path[PATH_MAX];

    if (depth == MAX_INCLUDES)
        errx(EXIT_FAILURE, "%s: the includes are more than %d deep", from, MAX_INCLUDES);
    snprintf(path, sizeof(path), "%.*s%s", slash ? (int)(slash + 1 - from) : 0, from, name);
    read_file(path, depth + 1);
}

static void read_line(const char *path, char *line, unsigned depth)
{
    char *source = line, *rest;
    const char *name = strtok_r(strsep(&source, "#"), BLANKS, &rest);

    if (!name)
        return;
    const char *word = strtok_r(NULL, BLANKS, &rest);
    if (!word)
        errx(EXIT_FAILURE, "%s: %s has no value", path, name);
    if (strcmp(name, "include") == 0) {
        include(path, word, depth);
        return;
    }
    if (!source || !source[strspn(source, BLANKS)])
        errx(EXIT_FAILURE, "%s: %s names no source", path, name);
    for (; word; word = strtok_r(NULL, BLANKS, &rest)) {
        if (!set(name, word))
            errx(EXIT_FAILURE, "%s: '%s %s' is not a setting", path, name, word);
    }
}

static void read_file(const char *path, unsigned depth)
{
    FILE *file = fopen(path, "re");
    char line[LINE_BYTES];

    if (!file)
        err(EXIT_FAILURE, "cannot read the card's profile '%s'", path);
    while (fgets(line, sizeof(line), file))
        read_line(path, line, depth);
    fclose(file);
}

void profile_read(const char *path)
{
    read_file(path, 0);
    if (!card.rings || !card.opcode_error || !card.full_error || !card.size_error)
        errx(EXIT_FAILURE, "%s: rings, opcode_error, full_error and size_error are required", path);
}
