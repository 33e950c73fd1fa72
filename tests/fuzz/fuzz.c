#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdbool.h>

#include "common/file.h"

size_t input_take(struct input *input, void *into, size_t count)
{
    size_t had = MIN(count, input->count);

    memcpy(into, input->bytes, had);
    memset((char *)into + had, 0, count - had);
    *input = (struct input){input->bytes + had, input->count - had};
    return had;
}

char *input_text(struct input input)
{
    return strndup((const char *)input.bytes, input.count);
}

char *input_copy(struct input input)
{
    char *copy = malloc(input.count ?: 1);

    return memcpy(copy, input.bytes, input.count);
}

const char *input_file(struct input input, const char *name)
{
    AUTO(close_fd) int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = write_whole(fd, input.bytes, input.count);

    assert(r == 0);
    return name;
}

int fuzz_arguments(char *text, char *arguments[ARGUMENTS_MAX + 1])
{
    int count = 0;

    arguments[count++] = "program";
    while (text && count < ARGUMENTS_MAX)
        arguments[count++] = strsep(&text, "\n");
    arguments[count] = NULL;
    optind = 0;
    return count;
}

void fuzz_settings(const struct program *program, struct input input)
{
    AUTO(free_text) char *text = input_text(input);
    struct configuration *config = malloc(program->options_bytes);
    char *arguments[ARGUMENTS_MAX + 1];
    char *from_file[] = {"program", "--config", (char *)input_file(input, "config"), NULL};
    struct error error;

    configuration_read(config, program, fuzz_arguments(text, arguments), arguments, &error);
    configuration_done(config);
    if (configuration_read(config, program, 3, from_file, &error) == 0)
        configuration_reload(config);
    configuration_done(config);
    free(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool is_set_up;

    if (!is_set_up) {
        char directory[] = "work-XXXXXX";
        int r = mkdtemp(directory) ? chdir(directory) : -1;
        assert(r == 0);
        fuzz_set_up();
        is_set_up = true;
    }
    if (size > 0)
        fuzz_one(data[0], (struct input){data + 1, size - 1});
    return 0;
}
