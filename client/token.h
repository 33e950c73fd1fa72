/* Reads API tokens from files and variables. Error messages never quote a token, not even a
 * malformed one. */
#pragma once

#include "common/error.h"

#define CLIENT_TOKEN_SIZE 512

/* Drops a byte order mark and the white space around the token. -EINVAL, with a message that
 * begins with `origin`, if the rest is not one token. */
int client_token_parse(char token[CLIENT_TOKEN_SIZE], const char *text, const char *origin,
                       struct error *error);

/* The same for a file of under 4 KiB. A file that cannot be read gives -EINVAL too. */
int client_token_read(char token[CLIENT_TOKEN_SIZE], const char *path, struct error *error);
