/* Issues, checks and revokes the API's tokens. */
#pragma once

#include "api/core/op.h"
#include "auth/token.h"

/* Makes the token in the file an operator's. If the file is missing, it writes a new token, which
 * replaces all of the operator's. Call it outside a transaction. */
int token_set_up_operator(struct catalog *catalog, const char *path, struct error *error);

/* Fills in op->caller, or refuses a token that is not valid. It only reads. */
int token_authenticate(struct op *op, const char *secret);

/* The most seconds that a token from this caller may last, or 0 for no limit. */
uint64_t token_longest_life(const struct op *op, int64_t now);

/* Takes the role, the tenant or the host, and the expiry, and fills in the rest. */
int token_issue(struct op *op, struct token *token, char secret[TOKEN_SIZE]);

/* `owner_id` is empty for the operator, and NULL if the owner that the request names is gone. */
int token_revoke(struct op *op, const char *owner_id, const char *id);
