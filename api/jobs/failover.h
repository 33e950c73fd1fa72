/* The jobs that decide when volumes in shared pools fail over. core/failover.h then does it. */
#pragma once

/* For a node that is dead or being drained. */
void fail_over_node(void *service, const char *node_id);

/* For what is stranded on a node that answers, but has lost the pool or a listener. */
void fail_over_stranded(void *service, const char *node_id);
