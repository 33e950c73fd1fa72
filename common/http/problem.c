#include "common/http/problem.h"

#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>

void problem_format(struct problem *problem, unsigned status, const char *code, const char *format,
                    ...)
{
    struct problem next = {.status = status, .code = code};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(next.detail.text, sizeof(next.detail.text), format, arguments);
    va_end(arguments);
    *problem = next;
}

/* Printable ASCII is valid JSON text wherever it was cut, and harmless on a terminal. */
static void mask_unprintable(char *text)
{
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c > '~')
            *c = '?';
    }
}

json_t *problem_to_json(const struct problem *problem)
{
    struct error detail = problem->detail;

    mask_unprintable(detail.text);
    return json_pack("{ss ss si ss ss}", "type", "about:blank", "title",
                     MHD_get_reason_phrase_for(problem->status), "status", (int)problem->status,
                     "code", problem->code, "detail", detail.text);
}
