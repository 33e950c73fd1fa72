/* For LD_PRELOAD over Soft-RoCE: makes a device behave as the card that a profile describes.
 *   CARD_PROFILE  the profile's file
 *   CARD_DEVICE   the one device that is this card; without it, all are
 *   CARD_REPORT   the start of the names of the files that report.h describes */
#pragma once

#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include "tests/cards/objects.h"
#include "tests/cards/profile.h"
#include "tests/cards/report.h"

#define EXPORTED __attribute__((visibility("default")))

/* The function that this library hides. Most have an older version too, with other structures. */
#define HIDDEN(name, version) ((typeof(&(name)))dlvsym(RTLD_NEXT, #name, version))
#define SOFT(name) HIDDEN(name, "IBVERBS_1.1")

/* Soft-RoCE's own entries for the verbs that verbs.h calls through the context. */
extern struct ibv_context_ops soft_ops;

bool is_card(const struct ibv_device *device);

/* Passes on the result of freeing an object, and reports if the object was still in use. */
int check_freed(int error, const char *what);

/* Puts the card's verbs for posting and polling into a context. */
void post_install(struct ibv_context_ops *ops);

/* Waits as long as the firmware takes to create, change or destroy a queue pair. */
void await_qp_command(void);

/* Lets a new iWARP queue pair take receives, as it does without any change of state. */
void states_start_iwarp(struct ibv_qp *qp);

/* silence.c */
void await_accepted_peer(void);
void check_peer_has_closed(const struct ibv_qp *qp);
