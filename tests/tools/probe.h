/* rnbd-probe: the userspace RTRS client, steered by tests. It can load a device, send any message
 * and break the protocol on purpose. */
#pragma once

#include <stdio.h>

#include "transport/client/internal.h"

/* A command's words after its name. It prints one line of JSON. */
typedef void probe_command(struct rtrs_client *client, char **words);

/* Exits if the word is missing or is no number. */
uint64_t probe_number(const char *word);

/* Takes hex digits, or "-" for no bytes. Returns their count. */
size_t probe_bytes(const char *word, void *bytes, size_t capacity);

/* load.c */
probe_command probe_load;

/* misbehave.c */
probe_command probe_raw, probe_place, probe_send, probe_stop_receiving, probe_key;
int probe_connect_raw(char **words);
int probe_flood(char **words);
