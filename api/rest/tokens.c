#include "api/rest/tokens.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "api/catalog/run_time.h"
#include "api/http/auth.h"
#include "api/http/reply.h"
#include "auth/token.h"
#include "common/file.h"
#include "common/log.h"
#include "common/units.h"

enum {
    TOKENS_PER_OWNER_MAX = 100,
    TOKEN_FILE_SIZE = 256,
    JOIN_TOKEN_SECONDS = 60 * 60,
};

#define SELECT_TOKENS "SELECT role, created_at, expires_at, id FROM tokens"

/* By the run time too, or one that is issued while the clock is ahead would last that much longer.
 */
static int add_token(struct sql_db *db, const struct caller *holder, const char *hash,
                     bool is_from_file)
{
    int64_t now = time(NULL), seconds = holder->expires_at - now + RUN_TIME_LAG_SECONDS;

    return sql_run(db,
                   "INSERT INTO tokens (id, hash, role, owner_id, tenant_id, host_id, is_from_file,"
                   " expires_at, created_at, expires_run_us)"
                   " VALUES ($1, $2, $3, coalesce($4, $5, ''), $4, $5, $6, nullif($7, 0), $8, $9)",
                   SQL_TEXT(holder->token_id), SQL_TEXT(hash), SQL_TEXT(role_name(holder->role)),
                   SQL_TEXT_IF_ANY(holder->tenant_id), SQL_TEXT_IF_ANY(holder->host_id),
                   SQL_BOOL(is_from_file), SQL_INT(holder->expires_at), SQL_INT(now),
                   SQL_INT_IF(holder->expires_at, run_time_us() + seconds * US_PER_SECOND));
}

/* Whoever had the old one may have issued more, so those go too. */
static int replace_operator_token(struct catalog *catalog, const char *hash)
{
    struct sql_db *db = catalog->db;
    struct caller holder = {.role = ROLE_OPERATOR};
    uint64_t is_from_file;
    int r = sql_get_count(db, &is_from_file, "SELECT is_from_file FROM tokens WHERE hash = $1",
                          SQL_TEXT(hash));

    if (r != -ENOENT)
        return r == 0 && !is_from_file ? -EPERM : r;
    r = catalog_has_row(db, "SELECT 1 FROM tokens WHERE is_from_file");
    if (r > 0)
        r = catalog_has_other_instance(catalog, 0);
    if (r)
        return r < 0 ? r : -EBUSY;
    id_generate(holder.token_id, "tok");
    r = sql_run(db, "DELETE FROM tokens WHERE role = $1", SQL_TEXT(role_name(ROLE_OPERATOR)));
    return r < 0 ? r : add_token(db, &holder, hash, true);
}

static int read_or_write_token(const char *path, char text[TOKEN_FILE_SIZE], struct error *error)
{
    char token[TOKEN_SIZE];
    int r = read_small_file(path, text, TOKEN_FILE_SIZE);

    if (r != -ENOENT)
        return r < 0 ? error_set(error, r, "cannot read the token in %s: %s", path, strerror(-r))
                     : 0;
    token_generate(token);
    r = write_private_file(path, text, snprintf(text, TOKEN_FILE_SIZE, "%s\n", token));
    if (r < 0)
        return error_set(error, r, "cannot write the token to %s: %s", path, strerror(-r));
    log_info("wrote a new token for the operator to %s", path);
    return 0;
}

/* The file comes first and the catalog follows it, so a crash between the two heals itself. */
int tokens_set_up_operator(struct catalog *catalog, const char *path, struct error *error)
{
    char text[TOKEN_FILE_SIZE], hash[TOKEN_HASH_SIZE];
    int r = read_or_write_token(path, text, error);

    if (r < 0)
        return r;
    text[strcspn(text, " \r\n")] = '\0';
    r = token_hash(hash, text);
    if (r == 0)
        r = catalog_transact(catalog, replace_operator_token(catalog, hash));
    if (r == -EBUSY)
        return error_set(error, r,
                         "another berth-api on this catalog has another operator's token; copy its "
                         "file to %s, or stop all others to replace the token",
                         path);
    if (r == -EINVAL || r == -EPERM)
        return error_set(error, r, "%s holds no operator's token; remove it to get a new one",
                         path);
    return r < 0 ? error_set(error, r, "cannot store the operator's token: %s", strerror(-r)) : 0;
}

static const char *owner_id(const struct request *request)
{
    return *request->host_id ? request->host_id : request->tenant_id;
}

static json_t *render_token(struct sql_row *row)
{
    return json_pack("{ss ss so so}", "id", sql_text(row, 3), "role", sql_text(row, 0),
                     "created_at", render_time(sql_int(row, 1)), "expires_at",
                     render_optional_time(row, 2));
}

/* A tenant's is an admin's unless it says otherwise, but none is an operator's by accident. */
static void read_role(struct json_fields *fields, struct caller *holder)
{
    const enum role of_operator[] = {ROLE_MONITOR, ROLE_OPERATOR, ROLE_JOIN, 0};
    const enum role of_tenant[] = {ROLE_ADMIN, ROLE_READER, 0}, of_host[] = {ROLE_HOST, 0};
    const enum role *roles = *holder->tenant_id ? of_tenant : of_operator;
    const char *names[ARRAY_COUNT(of_operator)] = {NULL};
    unsigned choice = 0;

    if (*holder->host_id)
        roles = of_host;
    for (size_t i = 0; roles[i]; i++)
        names[i] = role_name(roles[i]);
    json_field_choice(fields, "role", roles == of_operator ? JSON_REQUIRED : JSON_OPTIONAL, names,
                      &choice);
    holder->role = roles[choice];
}

/* A token that could issue a longer-lived one would never expire. */
static void read_expiry(const struct request *request, struct json_fields *fields,
                        struct caller *holder)
{
    uint64_t most = request->api->options->token_lifetime_seconds;
    int64_t now = time(NULL);

    if (request->caller.expires_at)
        most = MIN(most ?: UINT64_MAX, (uint64_t)MAX(request->caller.expires_at - now, 1));
    uint64_t seconds =
        holder->role == ROLE_JOIN ? MIN(most ?: UINT64_MAX, JOIN_TOKEN_SECONDS) : most;
    json_field_count(fields, "expires_in_seconds", JSON_OPTIONAL, 1, DURATION_MAX_SECONDS,
                     &seconds);
    if (most && seconds > most)
        json_field_refuse(fields, "expires_in_seconds",
                          "must be at most %" PRIu64 ", by the server's limit or since a token "
                          "cannot outlive the one that issues it",
                          most);
    holder->expires_at = seconds ? now + (int64_t)seconds : 0;
}

/* A token that has expired only by the wall clock stays, since that may be put right. */
static int make_room(struct request *request)
{
    struct sql_value owner = SQL_TEXT(owner_id(request));
    uint64_t count = 0;
    int r = sql_run(request->db, "DELETE FROM tokens WHERE owner_id = $1 AND expires_run_us <= $2",
                    owner, SQL_INT(run_time_us()));

    if (r == 0)
        r = sql_get_count(request->db, &count,
                          "SELECT count(*) FROM tokens WHERE owner_id = $1"
                          " AND (expires_at IS NULL OR expires_at > $2)",
                          owner, SQL_INT(time(NULL)));
    if (count >= TOKENS_PER_OWNER_MAX)
        return refuse(request, 409, "limit_reached", "The limit is %d tokens. Revoke one first.",
                      TOKENS_PER_OWNER_MAX);
    return r;
}

static int read_holder(struct request *request, struct caller *holder)
{
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    id_generate(holder->token_id, "tok");
    memcpy(holder->tenant_id, request->tenant_id, ID_SIZE);
    memcpy(holder->host_id, request->host_id, ID_SIZE);
    read_role(&fields, holder);
    read_expiry(request, &fields, holder);
    return http_fields_finish(request->http, &fields);
}

int tokens_create(struct request *request)
{
    struct caller holder = {0};
    char token[TOKEN_SIZE], hash[TOKEN_HASH_SIZE];
    int r = read_holder(request, &holder);

    if (r == 0)
        r = make_room(request);
    token_generate(token);
    if (r == 0)
        r = token_hash(hash, token);
    if (r == 0)
        r = add_token(request->db, &holder, hash, false);
    if (r == 0)
        r = reply_row(request, 201, render_token, SELECT_TOKENS " WHERE id = $1", holder.token_id);
    if (r == 0 && json_object_set_new(request->http->reply, "token", json_string(token)) < 0)
        return -ENOMEM;
    return r;
}

int tokens_list(struct request *request)
{
    return reply_page(request, render_token,
                      SELECT_TOKENS " WHERE owner_id = $3 AND id > $1 ORDER BY id LIMIT $2",
                      owner_id(request));
}

static int check_revocable(struct request *request)
{
    int r = catalog_has_row(request->db, "SELECT 1 FROM tokens WHERE id = $1 AND is_from_file",
                            SQL_TEXT(request->item));

    if (r > 0)
        return refuse(request, 409, "in_use",
                      "This token is the one in the server's file. Remove that and restart.");
    return r;
}

int tokens_revoke(struct request *request)
{
    /* Success here would tell someone who gave the secret itself that it has been revoked. */
    if (!id_is_valid(request->item, "tok"))
        return refuse(request, 400, "invalid_request",
                      "Name the token by its ID, which starts with tok_.");

    /* A path without a parent is the operator's own; with one that is gone, it is nobody's. */
    bool is_own = request->http->parameters[0] == request->item;
    int r = access_check_owner(
        request, "token", is_own ? "operator" : owner_id(request),
        "SELECT coalesce(t.id, h.id, 'operator'),"
        " coalesce('the tenant ' || t.name, 'the host ' || h.name, 'the operator')"
        " FROM tokens k LEFT JOIN tenants t ON t.id = k.tenant_id"
        " LEFT JOIN hosts h ON h.id = k.host_id WHERE k.id = $1");
    if (r == 0 && is_own)
        r = check_revocable(request);
    if (r == 0)
        r = sql_run(request->db, "DELETE FROM tokens WHERE id = $1 AND owner_id = $2",
                    SQL_TEXT(request->item), SQL_TEXT(owner_id(request)));
    return r < 0 ? r : reply_done(request);
}
