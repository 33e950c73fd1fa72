/* Copies the data of a move, chunk by chunk, through berth-api. So the two nodes need not reach
 * each other. */
#pragma once

/* The job. It returns when the move is copied or cannot go on. */
void move_copy(void *service, const char *move_id);
