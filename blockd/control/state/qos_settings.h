/* Stores QoS policies and pool capacities, and configures the scheduler from the database. A policy
 * that the node has not received yet counts as empty. */
#pragma once

#include "blockd/control/state/change.h"

int policy_put(struct node *node, const struct change *change, const struct qos *qos);
int pool_put(struct node *node, const struct change *change, const char *name,
             const struct qos_capacity *capacity);
int qos_settings_load(struct node *node);
int volume_apply_qos_locked(struct node *node, const char *id);

/* -EXDEV if the volume is in use by another tenant. */
int volume_enter_scheduler_locked(struct node *node, struct volume *volume, struct tenant *tenant);
void volume_leave_scheduler_locked(struct node *node, struct volume *volume);
