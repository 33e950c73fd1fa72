/* A service for the tests of its operations. Its catalog is in memory, and its two nodes are fakes
 * that take the place of http_client_call(). Each has a pool "default" and a shared pool "ceph". */
#pragma once

#include "api/ops/volume_create.h"
#include "model/attachment.h"
#include "model/tenant.h"

#define NODE_A "nod_00000000000000000000000a"
#define NODE_B "nod_00000000000000000000000b"

struct rig {
    char folder[PATH_MAX];
    struct service service;
    struct problem problem;
    struct op op;
    char tenant_id[ID_SIZE];

    /* Calls whose path starts with `faulty_path` are refused with the code `fault`, or get no
     * answer if that is NULL. A tombstone is never refused. */
    const char *faulty_path, *fault;
};

extern struct rig rig;

/* For cmocka. The catalog starts with one tenant. */
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

/* Evaluates `work` as an operation of the operator, which it knows as `op`. */
#define RUN(work)                                                                                  \
    ({                                                                                             \
        struct op *op = rig_begin();                                                               \
        op_end(op, work);                                                                          \
    })
struct op *rig_begin(void);

#define assert_refused(work, expected_code)                                                        \
    do {                                                                                           \
        assert_true(RUN(work) < 0);                                                                \
        assert_string_equal(rig.problem.code, expected_code);                                      \
    } while (0)

/* The last message that a node has about an object, or NULL if it lacks the object. */
const json_t *rig_message(const char *node_id, const char *id);

/* Sends all that the catalog has for the nodes. */
void rig_push_all(void);

/* An order for a thin volume of 1 MiB on NODE_A. */
struct volume_order rig_order(const char *name, const char *pool);

struct volume rig_add_volume(const char *name, const char *pool);
struct attachment rig_attach(const char *volume_id, const char *host, enum protocol protocol);
struct volume rig_volume(const char *id);
struct tenant rig_tenant(void);

/* Makes a backup, and later replaces the catalog with it. */
void rig_back_up(void);
void rig_restore(void);
