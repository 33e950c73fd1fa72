#include "blockd/control/volumes/handover.h"

#include <errno.h>

#include "blockd/control/state/pool_space.h"
#include "blockd/control/state/schema.h"
#include "blockd/control/state/sessions.h"
#include "blockd/control/volumes/attachments.h"
#include "blockd/control/volumes/records.h"
#include "common/index.h"

static void fence_if_moved(void *object, UNUSED void *context)
{
    struct attachment *attachment = object;

    if (!atomic_load(&attachment->session->has_moved))
        return;
    atomic_store(&attachment->has_moved, true);
    session_fence(attachment);
}

static void fence_all(struct node *node, const char *session_id)
{
    NODE_LOCKED(node);
    struct session *session = index_find(&node->sessions, session_id);

    if (!session)
        return;
    atomic_store(&session->has_moved, true);
    index_for_each(&node->attachments, fence_if_moved, NULL);
}

static int find_attachment(struct node *node, const char *session_id, char id[ID_SIZE])
{
    return node_find_id(node, id, "SELECT id FROM attachments WHERE session = $1",
                        SQL_TEXT(session_id));
}

static int drop_attachment(struct node *node, const struct change *of_session, const char *id)
{
    AUTO(object_lock_release) struct object_lock lock = {0};
    struct change change = *of_session;

    change.id = id;
    return object_lock_acquire(&lock, node, id, &change) ?: attachment_delete(node, &change);
}

int session_hand_over(struct node *node, const struct change *change)
{
    char id[ID_SIZE];
    int r;

    fence_all(node, change->id);
    while ((r = find_attachment(node, change->id, id)) == 0) {
        r = drop_attachment(node, change, id);
        if (r < 0)
            return r;
    }
    return r == -ENOENT ? session_delete(node, change) : r;
}

int volume_hand_over(struct node *node, const struct change *change)
{
    int r = volume_require_detached(node, change);

    for (size_t i = 0; r == 0 && i < node->pool_count; i++) {
        struct pool *pool = node->pools[i].pool;

        if (pool->type->is_shared)
            pool->ops->pause_copies(pool, change->id);
    }
    NODE_LOCKED(node);
    struct volume *volume = index_find(&node->volumes, change->id);

    if (r == 0 && volume && volume->users)
        return problem_set(change->problem, 503, "busy", "The volume is still being closed.");
    pool_note_removal_locked(node, change->id);
    return r
               ?: change_commit_locked(node, change, "DELETE FROM volumes WHERE id = $1",
                                       SQL_TEXT(change->id));
}
