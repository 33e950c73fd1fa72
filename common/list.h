/* Intrusive, circular, doubly linked lists. A link that is on no list points to itself. */
#pragma once

#include <stdbool.h>

#include "common/macros.h"

struct list {
    struct list *next, *previous;
};

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

/* For a head: it has no items. For a link: it is on no list. */
static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *head, struct list *link)
{
    link->previous = head->previous;
    link->next = head;
    head->previous->next = link;
    head->previous = link;
}

/* Harmless for a link that is on no list. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Moves every item of `from` to the end of `to`. */
static inline void list_move_all(struct list *to, struct list *from)
{
    if (list_is_empty(from))
        return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}

/* Moves the items that match behind all others, and keeps the order of each group. */
static inline void list_move_to_end(struct list *head, bool (*matches)(struct list *, const void *),
                                    const void *context)
{
    struct list moved;

    list_init(&moved);
    for (struct list *link = head->next, *next; link != head; link = next) {
        next = link->next;
        if (matches(link, context)) {
            list_remove(link);
            list_append(&moved, link);
        }
    }
    list_move_all(head, &moved);
}

static inline void *list_item_at(const struct list *head, struct list *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

/* The first item, or NULL. */
#define list_first(head, type, member)                                                             \
    ((type *)list_item_at(head, (head)->next, offsetof(type, member)))

/* The item after `item`, or NULL. */
#define list_after(head, item, type, member)                                                       \
    ((type *)list_item_at(head, (item)->member.next, offsetof(type, member)))

/* Declares `item` and visits each one. The body may remove or free `item`, but no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` are declared here
#define list_for_each(type, item, head, member)                                                    \
    for (type *item = list_first(head, type, member), *item##_next = NULL;                         \
         item && (item##_next = list_after(head, item, type, member), true); item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
