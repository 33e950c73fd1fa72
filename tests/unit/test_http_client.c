#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#include "common/http/client.h"
#include "common/net/endpoint.h"
#include "tests/unit/unit.h"

enum {
    URL_SIZE = ENDPOINT_TEXT_SIZE + 8
};

TEST(only_real_loopback_counts_as_local)
{
    const struct {
        const char *server;
        enum http_route route;
    } cases[] = {
        {"http://127.0.0.1:7420", HTTP_ROUTE_LOCAL},
        {"http://127.9.9.9/", HTTP_ROUTE_LOCAL},
        {"http://[::1]:7420", HTTP_ROUTE_LOCAL},
        {"HTTP://LocalHost", HTTP_ROUTE_LOCAL},
        {"unix:/run/api.sock", HTTP_ROUTE_LOCAL},
        {"https://berth.example", HTTP_ROUTE_TLS},
        {"http://192.0.2.1", HTTP_ROUTE_CLEAR},
        {"http://127.0.0.1.example", HTTP_ROUTE_CLEAR},
        {"http://localhost.example", HTTP_ROUTE_CLEAR},
        {"http://127.0.0.1@berth.example", HTTP_ROUTE_INVALID},
        {"http://127.0.0.1/?x=", HTTP_ROUTE_INVALID},
        {"127.0.0.1:7420", HTTP_ROUTE_INVALID},
        {"ftp://127.0.0.1", HTTP_ROUTE_INVALID},
        {"unix:", HTTP_ROUTE_INVALID},
        {"", HTTP_ROUTE_INVALID},
    };

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        if (http_client_route(cases[i].server) != cases[i].route)
            fail_msg("wrong route for '%s'", cases[i].server);
    }
}

/* A port of our own, which refuses connections until listen() is called. */
static int reserve_port(char url[URL_SIZE])
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char text[ENDPOINT_TEXT_SIZE];
    union endpoint endpoint;
    socklen_t length = sizeof(endpoint);

    assert_int_equal(endpoint_parse("127.0.0.1", 0, &endpoint), 0);
    assert_int_equal(bind(fd, &endpoint.any, endpoint_length(&endpoint)), 0);
    assert_int_equal(getsockname(fd, &endpoint.any, &length), 0);
    snprintf(url, URL_SIZE, "http://%s", endpoint_format(text, &endpoint));
    return fd;
}

static int call_with(const char *url, const char *token)
{
    const struct http_call call = {
        .server = url, .method = "GET", .path = "/", .token = token, .timeout_ms = 1000};
    AUTO(http_answer_done) struct http_answer answer = {0};
    struct error error;

    return http_client_call(&call, &answer, &error);
}

TEST(an_unsent_request_differs_from_an_unanswered_one)
{
    char url[URL_SIZE];
    AUTO(close_fd) int fd = reserve_port(url);

    assert_int_equal(call_with(url, NULL), -ENOTCONN);
    assert_int_equal(listen(fd, 1), 0);
    assert_int_equal(call_with(url, NULL), -ETIMEDOUT);
}

TEST(a_token_cannot_add_a_header)
{
    char url[URL_SIZE];
    AUTO(close_fd) int fd = reserve_port(url);

    assert_true(fd >= 0);
    assert_int_equal(call_with(url, "secret\r\nHost: other"), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_real_loopback_counts_as_local),
        cmocka_unit_test(an_unsent_request_differs_from_an_unanswered_one),
        cmocka_unit_test(a_token_cannot_add_a_header),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
