/* NVMe's controllers, above a transport that has no network. */
#include <errno.h>

#include "blockd/frontend/nvme/internal.h"
#include "tests/unit/unit.h"

enum {
    MAX_QUEUES = 32
};

struct test_queue {
    struct nvme_queue queue;
    struct queue state;
    bool is_disconnected;
};

static struct nvme_target target;
static struct nvme_config config;
static struct session acme, other;
static struct test_queue queues[MAX_QUEUES];
static unsigned queue_count;

static bool is_open(const struct nvme_queue *queue)
{
    return queue->user && !CONTAINER_OF(queue, struct test_queue, queue)->is_disconnected;
}

static void disconnect(struct nvme_queue *queue, UNUSED const char *reason)
{
    assert_true(is_open(queue));
    CONTAINER_OF(queue, struct test_queue, queue)->is_disconnected = true;
    config.ops->remove(queue, false);
}

static union endpoint address(unsigned host)
{
    return (union endpoint){.ipv4 = {AF_INET, .sin_addr = {htonl(0xc0000200 + host)}}};
}

static struct nvme_queue *new_queue(unsigned host, uint16_t controller_id, uint16_t id)
{
    static const struct nvme_transport transport = {.disconnect = disconnect};
    struct test_queue *added = &queues[queue_count++];

    *added = (struct test_queue){.queue = {&transport, id, .source = address(host),
                                           .destination = address(254), .context = config.context,
                                           .state = &added->state, .controller_id = controller_id}};
    return &added->queue;
}

static int add(struct session *session, struct nvme_queue *queue)
{
    int r = config.ops->add(queue, &(struct nvme_admission){.user = session});

    queue->user = r == 0 ? session : NULL;
    return r;
}

static struct nvme_queue *added(struct session *session, struct nvme_queue *queue)
{
    assert_int_equal(add(session, queue), 0);
    return queue;
}

static struct nvme_queue *add_controller(struct session *session, unsigned host, uint16_t id)
{
    struct nvme_queue *admin = added(session, new_queue(host, id, 0));

    controller_allow_io_queues(admin, 2);
    return admin;
}

static unsigned expected_from(unsigned host)
{
    const union endpoint source = address(host);

    return config.ops->expected_queues(config.context, &source);
}

static int set_up(UNUSED void **state)
{
    config = nvme_target_config(&target);
    queue_count = 0;
    return 0;
}

TEST(an_io_queue_joins_only_its_own_sessions_controller_from_the_same_address)
{
    add_controller(&acme, 1, 7);
    assert_int_equal(add(&other, new_queue(1, 7, 1)), -ENOENT);
    assert_int_equal(add(&acme, new_queue(1, 8, 1)), -ENOENT);
    assert_int_equal(add(&acme, new_queue(2, 7, 1)), -ENOENT);
    assert_int_equal(add(&acme, new_queue(1, 7, 3)), -ERANGE);
    assert_int_equal(add(&acme, new_queue(1, 7, 2)), 0);
    assert_int_equal(add(&acme, new_queue(1, 7, 2)), -EEXIST);
    assert_int_equal(add(&acme, new_queue(2, 7, 0)), -EEXIST);
}

TEST(a_new_controller_replaces_only_its_sessions_one_between_the_same_addresses)
{
    struct nvme_queue *old = add_controller(&acme, 1, 7), *io = added(&acme, new_queue(1, 7, 1));
    struct nvme_queue *neighbour = add_controller(&other, 1, 7);
    struct nvme_queue *neighbours_io = added(&other, new_queue(1, 7, 1));
    struct nvme_queue *second_path = add_controller(&acme, 2, 8), *fresh = new_queue(1, 9, 0);
    unsigned controllers, io_queues;

    nvme_count_other_controllers(fresh, &acme, &controllers, &io_queues);
    assert_true(controllers == 1 && io_queues == 2);
    added(&acme, fresh);
    assert_false(is_open(old) || is_open(io));
    assert_true(is_open(neighbour) && is_open(neighbours_io) && is_open(second_path));
}

TEST(a_session_has_at_most_sixteen_controllers)
{
    for (unsigned host = 1; host <= 16; host++)
        add_controller(&acme, host, host);
    assert_int_equal(add(&acme, new_queue(17, 17, 0)), -EMLINK);
    assert_int_equal(add(&acme, new_queue(16, 17, 0)), 0);
    assert_int_equal(add(&other, new_queue(17, 17, 0)), 0);
}

TEST(only_queues_that_are_allowed_and_not_connected_are_expected)
{
    struct nvme_queue *admin = add_controller(&acme, 1, 7), *io = added(&acme, new_queue(1, 7, 1));

    assert_true(expected_from(1) == 1 && expected_from(2) == 0);
    nvme_disconnect(io, "");
    assert_int_equal(expected_from(1), 2);
    io = added(&acme, new_queue(1, 7, 1));
    controller_allow_io_queues(admin, 0);
    assert_true(!is_open(io) && is_open(admin) && expected_from(1) == 0);
}

TEST(while_the_server_stops_an_io_queue_outlives_its_admin_queue)
{
    struct nvme_queue *admin = add_controller(&acme, 1, 7), *io = added(&acme, new_queue(1, 7, 1));

    config.ops->remove(admin, true);
    assert_true(is_open(io) && list_is_empty(&queues[1].state.links.link));
    config.ops->remove(io, true);
    assert_true(list_is_empty(&target.controllers));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(
            an_io_queue_joins_only_its_own_sessions_controller_from_the_same_address, set_up),
        cmocka_unit_test_setup(
            a_new_controller_replaces_only_its_sessions_one_between_the_same_addresses, set_up),
        cmocka_unit_test_setup(a_session_has_at_most_sixteen_controllers, set_up),
        cmocka_unit_test_setup(only_queues_that_are_allowed_and_not_connected_are_expected, set_up),
        cmocka_unit_test_setup(while_the_server_stops_an_io_queue_outlives_its_admin_queue, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
