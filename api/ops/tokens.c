#include "api/ops/tokens.h"

#include <assert.h>

#include "api/catalog/run_time.h"
#include "api/catalog/tokens.h"
#include "common/file.h"
#include "common/log.h"

enum {
    TOKENS_PER_OWNER_MAX = 100,
    TOKEN_FILE_SIZE = 256,
};

static_assert(sizeof(((struct token *)NULL)->hash) == TOKEN_HASH_SIZE, "the record fits a hash");

/* A token expires by the run time too. Otherwise one that is issued while the clock is ahead would
 * last that much longer. */
static int add(struct sql_db *db, struct token *token)
{
    kind_new_id(KIND_TOKEN, token->id);
    token->created_at = time(NULL);
    if (token->expires_at)
        token->expires_run_us =
            run_time_us() +
            (token->expires_at - token->created_at + RUN_TIME_LAG_SECONDS) * US_PER_SECOND;
    return tokens_insert(db, token);
}

/* Whoever had the old token may have issued more, so those go too. */
static int replace_operator_token(struct catalog *catalog, struct sql_db *db, struct token *token)
{
    struct token known;
    int r = tokens_load_by_hash(db, token->hash, &known);

    if (r != -ENOENT)
        return r == 0 && !known.is_from_file ? -EPERM : r;
    r = tokens_have_one_from_file(db);
    if (r > 0)
        r = catalog_has_other_instance(catalog, 0);
    return r > 0 ? -EBUSY : r ?: tokens_remove_operators(db) ?: add(db, token);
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
int token_set_up_operator(struct catalog *catalog, const char *path, struct error *error)
{
    struct token token = {.role = ROLE_OPERATOR, .is_from_file = true};
    char text[TOKEN_FILE_SIZE];
    int r = read_or_write_token(path, text, error);

    if (r < 0)
        return r;
    text[strcspn(text, " \r\n")] = '\0';
    r = token_hash(token.hash, text)
            ?: catalog_write(catalog, replace_operator_token(catalog, db, &token));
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

int token_authenticate(struct op *op, const char *secret)
{
    struct token *caller = &op->caller;
    char hash[TOKEN_HASH_SIZE];
    int r = token_hash(hash, secret) ?: tokens_load_by_hash(op->db, hash, caller);

    if (r == -EINVAL || r == -ENOENT)
        return refuse(op, "unauthenticated", "The token is wrong or has been revoked.");
    if (r < 0)
        return r;
    int64_t now = time(NULL), run_left = (int64_t)caller->expires_run_us - run_time_us();
    if (caller->expires_at) {
        caller->expires_at = MIN(caller->expires_at, now + run_left / US_PER_SECOND);
        if (caller->expires_at <= now)
            return refuse(op, "unauthenticated", "The token has expired.");
    }
    /* The metrics have to say that the catalog is outdated. */
    if (caller->may_be_revoked && caller->role != ROLE_MONITOR)
        return node_require_current(&op->calls, FRESHNESS_OUTDATED);
    return 0;
}

/* A token that could issue a longer-lived one would never expire. */
uint64_t token_longest_life(const struct op *op, int64_t now)
{
    uint64_t most = op->service->settings->token_lifetime_seconds;
    int64_t left = op->caller.expires_at - now;

    return op->caller.expires_at ? MIN(most ?: UINT64_MAX, (uint64_t)MAX(left, 1)) : most;
}

/* A token that has expired only by the wall clock stays, since the clock may be put right. */
static int make_room(struct op *op, const char *owner_id)
{
    uint64_t count = 0;
    int r = tokens_remove_expired(op->db, owner_id, run_time_us())
                ?: tokens_count_unexpired(op->db, owner_id, &count);

    if (count >= TOKENS_PER_OWNER_MAX)
        return refuse(op, "limit_reached", "The limit is %d tokens. Revoke one first.",
                      TOKENS_PER_OWNER_MAX);
    return r;
}

int token_issue(struct op *op, struct token *token, char secret[TOKEN_SIZE])
{
    TEXT_SET(token->owner_id, text_if_any(token->tenant_id) ?: token->host_id);
    token_generate(secret);
    return make_room(op, token->owner_id) ?: token_hash(token->hash, secret) ?: add(op->db, token);
}

int token_revoke(struct op *op, const char *owner_id, const char *id)
{
    struct token token;

    /* Success here would tell someone who gave the secret itself that it has been revoked. */
    if (kind_of(id) != KIND_TOKEN)
        return refuse(op, "invalid_request", "Name the token by its ID, which starts with tok_.");
    int r = tokens_load(op->db, id, &token);
    if (r < 0)
        return ignore_missing(r);
    if (!owner_id || !text_equals(token.owner_id, owner_id))
        return op_require_owner(op, KIND_TOKEN, token.owner_id, owner_id);
    if (token.is_from_file)
        return refuse(op, "in_use",
                      "This token is the one in the server's file. Remove that and restart.");
    return tokens_remove(op->db, id, owner_id);
}
