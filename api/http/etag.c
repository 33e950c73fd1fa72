#include "api/http/etag.h"

#include <gnutls/crypto.h>
#include <stdio.h>
#include <string.h>

#include "common/hex.h"

enum {
    DIGEST_BYTES = 32,
    TAG_BYTES = 16,
};

int etag_set(struct request *request)
{
    static const char *const restless[] = {
        "attachments", "health",     "progress_percent", "warnings",         "free_bytes",
        "full",        "thin_bytes", "thick_bytes",      "reserved_percent",
    };
    json_auto_t *settings = json_copy(request->http->reply);
    char hex[2 * TAG_BYTES + 1];
    uint8_t digest[DIGEST_BYTES];

    for (size_t i = 0; i < ARRAY_COUNT(restless); i++)
        json_object_del(settings, restless[i]);
    AUTO(free_text) char *text = json_dumps(settings, JSON_SORT_KEYS);
    if (!text || gnutls_hash_fast(GNUTLS_DIG_SHA256, text, strlen(text), digest) < 0)
        return -ENOMEM;
    hex_encode(hex, digest, TAG_BYTES);
    snprintf(request->http->etag, HTTP_ETAG_SIZE, "\"%s\"", hex);
    return 0;
}

/* A weak tag never matches. */
static bool lists(const char *header, const char *tag)
{
    while (*(header += strspn(header, ", \t"))) {
        size_t length = strcspn(header, ", \t");
        if ((length == 1 && *header == '*') ||
            (length == strlen(tag) && !memcmp(header, tag, length)))
            return true;
        header += length;
    }
    return false;
}

int etag_check(struct request *request, int (*get)(struct request *request))
{
    struct http_exchange *http = request->http;
    int r = get(request);

    if (r == -ENOENT || http->problem.status == 404)
        return refuse(request, 412, "precondition_failed", "The object does not exist.");
    if (r == 0)
        r = etag_set(request);
    if (r == 0 && !lists(http->if_match, http->etag))
        return refuse(request, 412, "precondition_failed",
                      "The object's ETag is %s, which If-Match does not list. Read it again.",
                      http->etag);
    *http->etag = '\0';
    return r;
}
