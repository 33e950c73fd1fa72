/* The methods of CSI's three services. */
#pragma once

#include "host/csi/call.h"

/* A grpc_handler for a `struct plugin`. */
void methods_serve(void *plugin, struct grpc_call *call);

typedef int method_handler(struct call *call);

method_handler get_plugin_info, get_plugin_capabilities, probe;
method_handler controller_get_capabilities, node_get_capabilities, node_get_info;

method_handler create_volume, delete_volume, expand_volume, modify_volume, validate_volume;
method_handler publish_volume, unpublish_volume;
method_handler get_volume, list_volumes, get_capacity;
method_handler create_snapshot, delete_snapshot, get_snapshot, list_snapshots;

method_handler node_stage, node_unstage, node_expand, node_publish, node_unpublish, node_get_stats;
