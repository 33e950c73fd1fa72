/* The user that berth-blockd runs as under systemd. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

#define NODE_USER "berth-blockd"

/* Makes the user the owner of a file or a directory, and sets its mode. */
int give_to_node_user(const char *path, mode_t mode, struct error *error);

/* Whether the user can read and write the file or the device. Only root can find that out. */
bool node_user_can_open(const char *path);
