#include <inttypes.h>

#include "api/catalog/tokens.h"
#include "api/http/reply.h"
#include "api/ops/tokens.h"
#include "api/rest/handlers.h"

enum {
    JOIN_TOKEN_SECONDS = 60 * 60
};

static const char *owner_in_path(const struct request *request)
{
    return text_if_any(request->op.subject.host_id) ?: request->op.subject.tenant_id;
}

/* A tenant's token is an admin's unless the request says otherwise. At /v1/tokens the role is
 * required, so that nobody makes an operator's token by accident. */
static void read_role(struct json_fields *fields, struct token *token)
{
    const enum role of_operator[] = {ROLE_MONITOR, ROLE_OPERATOR, ROLE_JOIN, ROLE_NONE};
    const enum role of_tenant[] = {ROLE_ADMIN, ROLE_READER, ROLE_NONE},
                    of_host[] = {ROLE_HOST, ROLE_NONE};
    const enum role *roles = *token->host_id     ? of_host
                             : *token->tenant_id ? of_tenant
                                                 : of_operator;
    const char *names[ARRAY_COUNT(of_operator)] = {NULL};
    unsigned choice = 0;

    for (size_t i = 0; roles[i]; i++)
        names[i] = role_names[roles[i]];
    json_field_choice(fields, "role", roles == of_operator ? JSON_REQUIRED : JSON_OPTIONAL, names,
                      &choice);
    token->role = roles[choice];
}

static void read_expiry(const struct op *op, struct json_fields *fields, struct token *token)
{
    int64_t now = time(NULL);
    uint64_t most = token_longest_life(op, now);
    uint64_t seconds =
        token->role == ROLE_JOIN ? MIN(most ?: UINT64_MAX, JOIN_TOKEN_SECONDS) : most;

    json_field_count(fields, "expires_in_seconds", JSON_OPTIONAL, 1, DURATION_MAX_SECONDS,
                     &seconds);
    if (most && seconds > most)
        json_field_refuse(fields, "expires_in_seconds",
                          "must be at most %" PRIu64 ", by the server's limit or since a token "
                          "cannot outlive the one that issues it",
                          most);
    token->expires_at = seconds ? now + (int64_t)seconds : 0;
}

int create_token(struct request *request)
{
    struct op *op = &request->op;
    struct json_fields fields;
    struct token token = {0};
    char secret[TOKEN_SIZE];
    int r = request_fields(request, &fields);

    if (r < 0)
        return r;
    TEXT_SET(token.tenant_id, op->subject.tenant_id);
    TEXT_SET(token.host_id, op->subject.host_id);
    read_role(&fields, &token);
    read_expiry(op, &fields, &token);
    r = http_fields_finish(request->http, &fields) ?: token_issue(op, &token, secret);
    r = r ?: reply_record(request, 201, &token_type, SHOWN, &token);
    if (r == 0 && json_object_set_new(request->http->reply, "token", json_string(secret)) < 0)
        return -ENOMEM;
    return r;
}

int list_tokens(struct request *request)
{
    return reply_page(request, &token_list, owner_in_path(request));
}

/* The owner is the tenant or the host in the path, NULL if that has been deleted, and the operator
 * if the path has neither. */
int revoke_token(struct request *request)
{
    bool is_operators = request->http->parameters[0] == request->item;

    return token_revoke(&request->op, is_operators ? "" : text_if_any(owner_in_path(request)),
                        request->item)
               ?: reply_done(request);
}
