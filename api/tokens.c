#include "api/tokens.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "api/access.h"
#include "api/reply.h"
#include "auth/token.h"
#include "common/file.h"
#include "common/log.h"

enum {
    TOKENS_PER_OWNER_MAX = 100,
    TOKEN_FILE_SIZE = 256,
};

#define SELECT_TOKENS "SELECT role, created_at, id FROM tokens"
/* A tenant's and a host's IDs are never equal. */
#define OWNED_BY(parameter) "(tenant_id = " parameter " OR host_id = " parameter ")"

static int add_token(sqlite3 *db, const struct caller *holder, const char *hash)
{
    return sql_run(db,
                   "INSERT INTO tokens (id, hash, role, tenant_id, host_id, created_at)"
                   " VALUES ($1, $2, $3, nullif($4, ''), nullif($5, ''), $6)",
                   SQL_TEXT(holder->token_id), SQL_TEXT(hash), SQL_TEXT(role_name(holder->role)),
                   SQL_TEXT(holder->tenant_id), SQL_TEXT(holder->host_id), SQL_INT(time(NULL)));
}

static int replace_operator_token(sqlite3 *db, const char *hash)
{
    struct caller holder = {.role = ROLE_OPERATOR};
    struct sql_value role = SQL_TEXT(role_name(ROLE_OPERATOR));
    AUTO(sql_finish) sqlite3_stmt *row = NULL;
    int r = sql_get(db, &row, "SELECT role = $2 FROM tokens WHERE hash = $1", SQL_TEXT(hash), role);

    if (r != -ENOENT)
        return r == 0 && !sqlite3_column_int(row, 0) ? -EPERM : r;
    id_generate(holder.token_id, "tok");
    r = sql_run(db, "DELETE FROM tokens WHERE role = $1", role);
    return r < 0 ? r : add_token(db, &holder, hash);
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
        r = catalog_transact(catalog, replace_operator_token(catalog->db, hash));
    if (r == -EINVAL || r == -EPERM)
        return error_set(error, r, "%s holds no operator's token; remove it to get a new one",
                         path);
    return r < 0 ? error_set(error, r, "cannot store the operator's token: %s", strerror(-r)) : 0;
}

static const char *owner_id(const struct request *request)
{
    return *request->host_id ? request->host_id : request->tenant_id;
}

static json_t *render_token(sqlite3_stmt *row)
{
    return json_pack("{ss ss so}", "id", sql_text(row, 2), "role", sql_text(row, 0), "created_at",
                     render_time(sqlite3_column_int64(row, 1)));
}

static int check_new_token(struct request *request, enum role role)
{
    struct json_fields fields;
    unsigned choice;
    uint64_t count;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_choice(&fields, "role", JSON_OPTIONAL, (const char *[]){role_name(role), NULL},
                      &choice);
    r = http_fields_finish(request->http, &fields);
    if (r == 0)
        r = sql_get_count(request->db, &count, "SELECT count(*) FROM tokens WHERE " OWNED_BY("$1"),
                          SQL_TEXT(owner_id(request)));
    if (r == 0 && count >= TOKENS_PER_OWNER_MAX)
        return refuse(request, 409, "limit_reached", "The limit is %d tokens. Revoke one first.",
                      TOKENS_PER_OWNER_MAX);
    return r;
}

int tokens_create(struct request *request)
{
    struct caller holder = {.role = *request->host_id ? ROLE_HOST : ROLE_ADMIN};
    char token[TOKEN_SIZE], hash[TOKEN_HASH_SIZE];
    int r = check_new_token(request, holder.role);

    if (r < 0)
        return r;
    id_generate(holder.token_id, "tok");
    memcpy(holder.tenant_id, request->tenant_id, ID_SIZE);
    memcpy(holder.host_id, request->host_id, ID_SIZE);
    token_generate(token);
    r = token_hash(hash, token);
    if (r == 0)
        r = add_token(request->db, &holder, hash);
    if (r == 0)
        r = reply_row(request, 201, render_token, SELECT_TOKENS " WHERE id = $1", holder.token_id);
    if (r == 0 && json_object_set_new(request->http->reply, "token", json_string(token)) < 0)
        return -ENOMEM;
    return r;
}

int tokens_list(struct request *request)
{
    return reply_page(request, render_token,
                      SELECT_TOKENS " WHERE " OWNED_BY("$3") " AND id > $1 ORDER BY id LIMIT $2",
                      owner_id(request));
}

int tokens_revoke(struct request *request)
{
    /* Success here would tell someone who gave the secret itself that it has been revoked. */
    if (!id_is_valid(request->item, "tok"))
        return refuse(request, 400, "invalid_request",
                      "Name the token by its ID, which starts with tok_.");

    int r = access_check_owner(
        request, "token", owner_id(request),
        "SELECT coalesce(t.id, h.id),"
        " coalesce('the tenant ' || t.name, 'the host ' || h.name, 'the operator')"
        " FROM tokens k LEFT JOIN tenants t ON t.id = k.tenant_id"
        " LEFT JOIN hosts h ON h.id = k.host_id WHERE k.id = $1");
    if (r == 0)
        r = sql_run(request->db, "DELETE FROM tokens WHERE id = $1 AND " OWNED_BY("$2"),
                    SQL_TEXT(request->item), SQL_TEXT(owner_id(request)));
    return r < 0 ? r : reply_done(request);
}
