/* SPDX-License-Identifier: BSD-2-Clause */
/* What tells this daemon, and a client's process, from any other. */
#ifndef DAEMON_BASE_IDENTITY_H
#define DAEMON_BASE_IDENTITY_H

#include "proto/codec/msg.h"

/* Fills in the id, epoch, start and name. Returns false after logging why. */
bool identity_of_daemon(struct hello *self, uint16_t port);

/* For struct process_id. */
uint32_t process_birth(uint32_t pid);

/* Records a client's context, without a thread that its process does not have in our view. */
void process_set_context(struct process_id *process, uint64_t context);

/* True only if the process, or its context, is known to have ended. */
bool process_has_ended(const struct process_id *process);

/* From the kernel's generator. */
uint64_t random_u64(void);

#endif
