#include "api/rest/handlers.h"
#include "common/embed.h"

EMBED_TEXT(openapi_text, "openapi.yaml");

int get_openapi(struct request *request)
{
    return http_reply_bytes(request->http, "application/yaml", openapi_text, strlen(openapi_text));
}
