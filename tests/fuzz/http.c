#include "tests/fuzz/http.h"

static char *take_line(struct input *input)
{
    const uint8_t *end = memchr(input->bytes, '\n', input->count);
    size_t length = end ? (size_t)(end - input->bytes) : input->count;
    char *line = input_text((struct input){input->bytes, length});

    length += end != NULL;
    *input = (struct input){input->bytes + length, input->count - length};
    return line;
}

void fuzz_http(struct input input, http_handler *handle, void *context, const char *authorization)
{
    AUTO(free_text) char *method = take_line(&input);
    AUTO(free_text) char *target = take_line(&input);
    AUTO(free_text) char *tag = take_line(&input);
    AUTO(http_exchange_done)
    struct http_exchange exchange = {.context = context,
                                     .method = method,
                                     .peer = "127.0.0.1:1", /* or it could make a node listen */
                                     .authorization = authorization,
                                     .if_match = *tag ? tag : NULL,
                                     .body_bytes = input_copy(input),
                                     .body_count = input.count};
    int r = http_exchange_set_target(&exchange, target) ?: handle(&exchange);

    assert(r >= 0 ? exchange.status : exchange.problem.status);
}
