#include "common/http/prometheus.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include "common/file.h"

static bool belongs(const char *name, const struct metric *metric)
{
    if (strcmp(metric->type, "histogram") == 0)
        return strncmp(name, metric->name, strlen(metric->name)) == 0;
    return strcmp(name, metric->name) == 0;
}

static FILE *stream_of(struct exposition *exposition, const char *name)
{
    const struct metric *metric = exposition->metrics;

    while (!belongs(name, metric)) {
        metric++;
        assert(metric->name);
    }
    struct family *family = &exposition->families[metric - exposition->metrics];
    if (!family->stream && (family->stream = open_memstream(&family->text, &family->bytes)))
        fprintf(family->stream, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help,
                metric->name, metric->type);
    return family->stream;
}

void expose(struct exposition *exposition, const char *name, double value, const char *labels, ...)
{
    FILE *stream = stream_of(exposition, name);
    char text[512];
    va_list arguments;

    va_start(arguments, labels);
    size_t length = vsnprintf(text, sizeof(text), labels, arguments);
    va_end(arguments);
    if (!stream || length >= sizeof(text) ||
        fprintf(stream, "%s%s%s%s %.17g\n", name, length ? "{" : "", text, length ? "}" : "",
                value) < 0)
        exposition->has_failed = true;
}

int exposition_finish(struct exposition *exposition)
{
    AUTO(close_fd) int fd = memfd_create("metrics", MFD_CLOEXEC);
    int r = fd < 0 || exposition->has_failed ? -ENOMEM : 0;

    for (size_t i = 0; i < EXPOSITION_METRICS_MAX; i++) {
        struct family *family = &exposition->families[i];
        if (family->stream && fclose(family->stream) != 0)
            r = -ENOMEM;
        if (r == 0)
            r = write_whole(fd, family->text, family->bytes);
        free(family->text);
    }
    return r < 0 ? r : move_fd(&fd);
}
