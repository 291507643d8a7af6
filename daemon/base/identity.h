/* SPDX-License-Identifier: BSD-2-Clause */
/* Identifies this run of the daemon to its peers, and a client's process across restarts. */
#ifndef DAEMON_BASE_IDENTITY_H
#define DAEMON_BASE_IDENTITY_H

#include "proto/codec/msg.h"

/* Fills in the id, epoch, start and name. Returns false after logging why. */
bool identity_of_daemon(struct hello *self, uint16_t port);

/* A number that tells this process from a later one with the same pid, or 0 if there is none. */
uint32_t process_birth(uint32_t pid);

/* Records a client's context id. The thread id in it is cleared if we cannot see that thread. */
void process_set_context(struct process_id *process, uint64_t context);

/* True only if the process, or its context, is known to have ended. */
bool process_has_ended(const struct process_id *process);

/* A number from the kernel's random generator. Only the loop's thread may call this. */
uint64_t random_u64(void);

#endif
