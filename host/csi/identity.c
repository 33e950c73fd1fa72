/* What the plugin is, and what it can do. None of it needs the API. */
#include "host/csi/methods.h"

#define DRIVER_NAME "berth.csi"

enum plugin_feature {
    PLUGIN_CONTROLLER = 1,
    EXPANSION_ONLINE = 1,
};

enum controller_feature {
    CREATE_DELETE_VOLUME = 1,
    PUBLISH_UNPUBLISH_VOLUME = 2,
    LIST_VOLUMES = 3,
    GET_CAPACITY = 4,
    CREATE_DELETE_SNAPSHOT = 5,
    LIST_SNAPSHOTS = 6,
    CLONE_VOLUME = 7,
    PUBLISH_READONLY = 8,
    EXPAND_VOLUME = 9,
    LIST_VOLUMES_PUBLISHED_NODES = 10,
    VOLUME_CONDITION = 11,
    GET_VOLUME = 12,
    SINGLE_NODE_MULTI_WRITER = 13,
    MODIFY_VOLUME = 14,
    GET_SNAPSHOT = 15,
};

enum node_feature {
    NODE_STAGE_UNSTAGE = 1,
    NODE_GET_VOLUME_STATS = 2,
    NODE_EXPAND_VOLUME = 3,
    NODE_VOLUME_CONDITION = 4,
    NODE_SINGLE_NODE_MULTI_WRITER = 5,
};

enum {
    FEATURES_MAX = 16
};

/* `types` ends with 0. */
static int reply_features(struct call *call, const int *types, bool adds_expansion)
{
    Csi__CapabilitiesResponse response = CSI__CAPABILITIES_RESPONSE__INIT;
    Csi__Capability capabilities[FEATURES_MAX], *pointers[FEATURES_MAX];
    Csi__Feature features[FEATURES_MAX];
    size_t count = 0;

    while (types[count])
        count++;
    response.capabilities = pointers;
    response.n_capabilities = count + adds_expansion;
    for (size_t i = 0; i < response.n_capabilities; i++) {
        csi__feature__init(&features[i]);
        csi__capability__init(pointers[i] = &capabilities[i]);
        features[i].type = i < count ? types[i] : EXPANSION_ONLINE;
        *(i < count ? &capabilities[i].feature : &capabilities[i].expansion) = &features[i];
    }
    return call_reply(call, &response.base);
}

int get_plugin_info(struct call *call)
{
    Csi__GetPluginInfoResponse response = CSI__GET_PLUGIN_INFO_RESPONSE__INIT;

    response.name = DRIVER_NAME;
    response.vendor_version = BERTH_VERSION;
    return call_reply(call, &response.base);
}

/* CSI wants the same answer from every instance of the plugin, whichever services that instance
 * runs. */
int get_plugin_capabilities(struct call *call)
{
    return reply_features(call, (const int[]){PLUGIN_CONTROLLER, 0}, true);
}

/* Always reports ready. A failure would get the plugin restarted, which cannot end an outage of the
 * API. */
int probe(struct call *call)
{
    Csi__ProbeResponse response = CSI__PROBE_RESPONSE__INIT;
    Csi__Flag ready = CSI__FLAG__INIT;

    ready.value = true;
    response.ready = &ready;
    return call_reply(call, &response.base);
}

int controller_get_capabilities(struct call *call)
{
    static const int types[FEATURES_MAX] = {CREATE_DELETE_VOLUME,
                                            PUBLISH_UNPUBLISH_VOLUME,
                                            LIST_VOLUMES,
                                            GET_CAPACITY,
                                            CREATE_DELETE_SNAPSHOT,
                                            LIST_SNAPSHOTS,
                                            CLONE_VOLUME,
                                            PUBLISH_READONLY,
                                            EXPAND_VOLUME,
                                            LIST_VOLUMES_PUBLISHED_NODES,
                                            VOLUME_CONDITION,
                                            GET_VOLUME,
                                            SINGLE_NODE_MULTI_WRITER,
                                            MODIFY_VOLUME,
                                            GET_SNAPSHOT,
                                            0};

    return reply_features(call, types, false);
}

int node_get_capabilities(struct call *call)
{
    static const int types[FEATURES_MAX] = {
        NODE_STAGE_UNSTAGE,    NODE_GET_VOLUME_STATS,         NODE_EXPAND_VOLUME,
        NODE_VOLUME_CONDITION, NODE_SINGLE_NODE_MULTI_WRITER, 0};

    return reply_features(call, types, false);
}

int node_get_info(struct call *call)
{
    Csi__NodeGetInfoResponse response = CSI__NODE_GET_INFO_RESPONSE__INIT;

    response.node_id = (char *)call->plugin->options->agent.host;
    return call_reply(call, &response.base);
}
