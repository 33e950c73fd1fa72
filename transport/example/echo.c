/* A server that answers each read with the request's message, and a client that asks it once.
 *
 *     cc echo.c -o echo $(pkg-config --cflags --libs berth-transport)
 *     ./echo 192.0.2.1:4000 &        # an address of this machine's RDMA device
 *     ./echo 192.0.2.1:4000 hello
 */
#include <berth/rtrs.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

static struct rtrs_session *only_session;

/* A real server finds the session by peer->name, and refuses names that it does not know. */
static int admit(void *context, const struct rtrs_peer *peer, struct rtrs_session **session)
{
    (void)context, (void)peer;
    *session = only_session;
    return 0;
}

static void answer(void *user, struct rtrs_request *request, const void *message, size_t bytes)
{
    bool fits = request->kind == RTRS_READ && request->data_bytes == bytes;

    (void)user;
    if (fits)
        memcpy(request->data, message, bytes);
    rtrs_answer(request, fits ? 0 : -EINVAL);
}

static void forget(void *context, void *user)
{
    (void)context, (void)user;
}

static int serve(const struct rtrs_address *address)
{
    const struct rtrs_server_ops ops = {.admit = admit, .request = answer, .session_ended = forget};
    struct rtrs_server *server;
    struct rtrs_poller *poller;
    int r;

    if ((r = rtrs_poller_new(&poller)) < 0 ||
        (r = rtrs_server_new(&(struct rtrs_server_config){.ops = &ops}, &server)) < 0 ||
        (r = rtrs_session_new(server, poller, NULL, &only_session)) < 0 ||
        (r = rtrs_server_listen(server, address, RTRS_KEYS_PLAIN)) < 0 ||
        (r = rtrs_server_start(server)) < 0)
        return r;
    for (;;) {
        bool is_idle = !rtrs_poller_run(poller) && rtrs_poller_arm(poller);
        if (poll(&(struct pollfd){rtrs_poller_fd(poller), POLLIN, 0}, 1, is_idle ? -1 : 0) > 0)
            rtrs_poller_wake(poller);
    }
}

static void print_answer(struct rtrs_call *call, int status)
{
    *(int *)call->user = status;
    if (status == 0)
        printf("%.*s\n", (int)call->data_bytes, (const char *)call->data);
}

static int ask(const struct rtrs_address *address, const char *text)
{
    const struct rtrs_client_config config = {
        .name = "echo", .paths = {{.destination = *address}}, .path_count = 1};
    struct rtrs_client *client;
    int status = 0, r = rtrs_client_open(&config, &client);

    if (r < 0)
        return r;
    struct rtrs_call *call = rtrs_client_take_call(client);
    call->kind = RTRS_READ;
    call->data_bytes = strlen(text);
    call->done = print_answer;
    call->user = &status;
    r = rtrs_client_submit(client, call, text, strlen(text));
    while (r == 0 && !rtrs_client_run(client, 1000))
        continue;
    rtrs_client_close(client);
    return r < 0 ? r : status;
}

int main(int argc, char **argv)
{
    struct rtrs_address address;

    if (argc < 2 || argc > 3 || rtrs_address_parse(argv[1], &address) < 0) {
        fputs("Usage: echo ADDRESS[:PORT] [TEXT]\n", stderr);
        return 2;
    }
    int r = argc == 2 ? serve(&address) : ask(&address, argv[2]);
    if (r < 0)
        fprintf(stderr, "echo: %s\n", strerror(-r));
    return r < 0;
}
