#include "api/recovery/catalog_backup.h"

#include <fcntl.h>

#include "api/catalog/copies/backup.h"
#include "api/catalog/sql/query.h"
#include "api/nodes/cluster_key.h"
#include "api/ops/fanout.h"
#include "common/file.h"
#include "common/log.h"
#include "model/catalog_backup_file.h"

static int add_node(struct op *op, struct sql_db *copy, const char *node_id)
{
    json_auto_t *part = NULL;
    int r = fanout_get(op, node_id, "/v1/backup", &part);

    if (r < 0 || !part)
        return r;
    AUTO(free_text) char *text = json_dumps(part, JSON_COMPACT);
    return text ? backup_add_node(copy, node_id ?: op->calls.status.id, text) : -ENOMEM;
}

static int write_backup(struct op *op, const json_t *nodes, const char *path)
{
    AUTO(sql_close) struct sql_db *copy = NULL;
    json_auto_t *missing = NULL;
    char key[PINNED_KEY_PEM_SIZE];
    struct error error;
    int r = backup_begin(op->catalog, path, &copy, &error)
                ?: cluster_key_read(copy, op->service->nodes.key_file, key, &error);

    if (r < 0) {
        log_error("%s", error.text);
        return r;
    }
    r = backup_file_seal(copy, r ? key : NULL);
    explicit_bzero(key, sizeof(key));
    for_each_id (node_id, nodes)
        r = r ?: add_node(op, copy, node_id);
    r = r ?: backup_list_missing_nodes(copy, &missing);
    for_each_id (node_id, missing)
        log_warning("the backup lacks the keys of the node %s, which does not answer", node_id);
    return r;
}

static int back_up(struct op *op, void *context)
{
    const struct file_path path =
        path_with_suffix(op->service->settings->state_dir, "/backup.part");
    json_auto_t *nodes = NULL;
    int *fd = context;
    int r = fanout_select(op, "", &nodes) ?: op_commit(op) ?: write_backup(op, nodes, path.text);

    if (r == 0 && (*fd = open(path.text, O_RDONLY | O_CLOEXEC)) < 0)
        r = -errno;
    backup_remove(path.text);
    return r;
}

int catalog_back_up(struct op *op, int *fd)
{
    return op_maintain(op, back_up, fd);
}
