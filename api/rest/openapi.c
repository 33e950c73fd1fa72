/* openapi.yaml, built into the program. */
#include "api/rest/openapi.h"

__asm__(".pushsection .rodata\n"
        "openapi_start: .incbin \"" OPENAPI_PATH "\"\n"
        "openapi_end:\n"
        ".popsection");

extern const char openapi_start[], openapi_end[];

int openapi_get(struct request *request)
{
    return http_reply_bytes(request->http, "application/yaml", openapi_start,
                            (uintptr_t)openapi_end - (uintptr_t)openapi_start);
}
