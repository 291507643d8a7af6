/* SPDX-License-Identifier: BSD-2-Clause */
/* What tells this daemon, and a client's process, from any other. */
#ifndef DAEMON_BASE_IDENTITY_H
#define DAEMON_BASE_IDENTITY_H

#include "proto/codec/msg.h"

/* Fills in the id, epoch, start and name. Returns false after logging why. */
bool identity_of_daemon(struct hello *self, uint16_t port);

/* For struct owner. */
uint32_t process_birth(uint32_t pid);

/* Records a client's context, without a thread that its process does not have in our view. */
void owner_set_context(struct owner *owner, uint64_t context);

/* True only if the process, or its context, is known to have ended. */
bool owner_is_gone(const struct owner *owner);

/* From the kernel's generator. */
uint64_t random_u64(void);

#endif
