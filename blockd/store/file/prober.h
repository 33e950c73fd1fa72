/* A thread that reads a block from a pool's disk, to learn whether that answers quickly. IO that
 * the page cache or a hole has served does not tell. */
#pragma once

#include "blockd/store/device_queue.h"

struct file_prober;

/* The descriptor should have O_DIRECT. It and the queue have to outlive the prober. */
int file_prober_new(int fd, struct device_queue *queue, struct file_prober **prober);

/* Accepts NULL. */
void file_prober_free(struct file_prober *prober);

/* From any thread. Starts a read, unless the thread is busy or resting. It does not block. */
void file_prober_ask(struct file_prober *prober);
