#include "client/token.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "common/id.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define WHITE_SPACE " \t\r\n"
/* The characters that RFC 6750 allows in a bearer token. */
#define TOKEN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/="

enum {
    FILE_SIZE = 4096,
};

int client_token_parse(char token[CLIENT_TOKEN_SIZE], const char *text, const char *origin,
                       struct error *error)
{
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    text += strspn(text, WHITE_SPACE);

    size_t length = strspn(text, TOKEN_CHARACTERS);
    const char *rest = text + length;

    if (*text == '\0')
        return error_set(error, -EINVAL, "%s is empty", origin);
    if (rest[strspn(rest, WHITE_SPACE)] != '\0' || length >= CLIENT_TOKEN_SIZE)
        return error_set(error, -EINVAL, "%s must hold one token and nothing else, not even quotes",
                         origin);
    snprintf(token, CLIENT_TOKEN_SIZE, "%.*s", (int)length, text);
    return 0;
}

int client_token_read(char token[CLIENT_TOKEN_SIZE], const char *path, struct error *error)
{
    char text[FILE_SIZE], origin[sizeof(error->text) / 2];
    ssize_t length = read_small_file(path, text, sizeof(text));

    snprintf(origin, sizeof(origin), "the token file %s", path);
    if (length < 0 && text_holds_token(path))
        return error_set(
            error, -EINVAL,
            "the token file is given as a token; write that into a file, and name the file");
    if (length < 0)
        return error_set(error, -EINVAL, "cannot read %s: %s", origin, strerror(-length));
    if (strlen(text) != (size_t)length)
        return error_set(error, -EINVAL, "%s is UTF-16 or binary; save it as UTF-8", origin);
    return client_token_parse(token, text, origin, error);
}
