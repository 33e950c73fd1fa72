/* /run/mount/utab, where mount(8) keeps the flags that the kernel does not take. systemd reads
 * _netdev there, and at a shutdown then unmounts the filesystem before it stops the network. */
#pragma once

/* Gives the mount on top at that resolved path _netdev, unless it has it. A failure is only logged,
 * since the mount works without. */
void utab_remember(const char *path);

void utab_forget(const char *path);
