/* Bearer tokens for the REST API. Only their hashes are stored. A token holds 256 random bits, so a
 * plain hash is enough, and looking one up by its hash reveals nothing through timing. */
#pragma once

#define TOKEN_SIZE 71      /* "berth_", 64 hex digits and the NUL */
#define TOKEN_HASH_SIZE 65 /* SHA-256 in hex and the NUL */

void token_generate(char token[TOKEN_SIZE]);

/* -EINVAL for text that token_generate() cannot have made. */
int token_hash(char hash[TOKEN_HASH_SIZE], const char *token);
