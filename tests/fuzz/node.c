/* berth-blockd's options, and the node protocol on a real node whose pool stores nothing. */
#include "blockd/control/node.h"

#include "blockd/control/rpc/routes.h"
#include "tests/fuzz/http.h"

static struct node node;

static int create_nothing(UNUSED struct pool *pool, UNUSED const struct volume_shape *volume)
{
    return 0;
}

void fuzz_set_up(void)
{
    static char line[] = "--state-dir\n.\n--control\nsocket\n--pool\nx=pool\n--workers\n1";
    static struct options options;
    static struct pool_ops ops;
    char *arguments[ARGUMENTS_MAX + 1];
    struct error error;
    int r = configuration_read(&options.config, &blockd_program, fuzz_arguments(line, arguments),
                               arguments, &error)
                ?: node_start(&node, &options, &error);

    assert(r == 0);
    ops = *node.pools[0].pool->ops;
    ops.create = create_nothing;
    node.pools[0].pool->ops = &ops;
}

void fuzz_one(unsigned choice, struct input input)
{
    if (choice == 0) {
        fuzz_settings(&blockd_program, input);
        return;
    }
    fuzz_http(input, rpc_handle, &node, NULL);
    /* Or one message could make the node refuse all that follow. */
    NODE_LOCKED(&node);
    sql_run_each(node.db,
                 ((const char *const[]){"UPDATE node SET epoch = NULL, horizon = 0, restores = 0",
                                        "DELETE FROM changes WHERE id <> ''", NULL}));
}
