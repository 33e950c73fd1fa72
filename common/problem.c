#include "common/problem.h"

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
