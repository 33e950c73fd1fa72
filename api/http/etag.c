#include "api/http/etag.h"

#include <gnutls/crypto.h>

#include "common/hex.h"

enum {
    DIGEST_BYTES = 32,
    TAG_BYTES = 16,
};

int etag_set(struct request *request)
{
    json_auto_t *settings = json_object();
    char hex[2 * TAG_BYTES + 1];
    uint8_t digest[DIGEST_BYTES];

    for_each_field (field, request->shown) {
        const char *name = field_shown_name(field);
        json_t *value = json_object_get(request->http->reply, name);

        if (value && !(field->traits & NOT_IN_ETAG) && json_object_set(settings, name, value) < 0)
            return -ENOMEM;
    }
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

    if (r == -ENOENT || text_equals(http->problem.code ?: "", "not_found"))
        return refuse(&request->op, "precondition_failed", "The object does not exist.");
    if (r == 0)
        r = etag_set(request);
    if (r == 0 && !lists(http->if_match, http->etag))
        return refuse(&request->op, "precondition_failed",
                      "The object's ETag is %s, which If-Match does not list. Read it again.",
                      http->etag);
    *http->etag = '\0';
    return r;
}
