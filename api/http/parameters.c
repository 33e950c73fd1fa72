#include "api/http/parameters.h"

/* `words` has a space before and after each. */
static bool is_among(const char *text, const char *words)
{
    char word[32];

    return snprintf(word, sizeof(word), " %s ", text) < (int)sizeof(word) && !strchr(text, ' ') &&
           words && strstr(words, word);
}

static bool takes_parameter(const struct route *route, const char *name)
{
    if (strcmp(name, "page_size") == 0 || strcmp(name, "page_token") == 0)
        return route->traits & PAGED;
    return is_among(name, route->parameters);
}

/* A mistyped filter would pass for "there is none". */
static int check_filter(struct http_exchange *http, const char *name, const char *value)
{
    const char *choices = NULL;

    if (is_among(name, " id volume_id node_id ") && !id_is_valid(value, NULL))
        return http_fail(http, 400, "invalid_request", "The parameter '%s' must be an ID.", name);
    if (strcmp(name, "state") == 0)
        choices = " creating available growing rolling_back moving lost deleting active suspended ";
    if (strcmp(name, "outcome") == 0)
        choices = " done refused failed unfinished ";
    if (choices && !is_among(value, choices))
        return http_fail(http, 400, "invalid_request", "The parameter '%s' must be one of:%.*s.",
                         name, (int)strlen(choices) - 1, choices);
    return 0;
}

static bool takes_if_match(const struct route *route)
{
    return route->traits & TAGGED && strcmp(route->method, "POST") != 0;
}

int parameters_check(struct request *request, const struct route *route)
{
    struct http_exchange *http = request->http;
    struct json_fields fields;

    for (size_t i = 0; i < http->query_count; i++) {
        const char *name = http->query[i].name;
        if (!takes_parameter(route, name))
            return http_fail(http, 400, "invalid_request", "The parameter '%.64s' is unknown.",
                             name);
        /* An unset shell variable must not widen a request. */
        if (!*http->query[i].value && strcmp(name, "page_token") != 0)
            return http_fail(http, 400, "invalid_request", "The parameter '%s' is empty.", name);
        int r = check_filter(http, name, http->query[i].value);
        if (r < 0)
            return r;
    }
    if (http->if_match && !takes_if_match(route))
        return http_fail(http, 400, "invalid_request", "This route does not take If-Match.");
    if (route->traits & BODY)
        return 0;
    int r = request_fields(request, &fields);
    return r < 0 ? r : http_fields_finish(http, &fields);
}
