/* SPDX-License-Identifier: BSD-2-Clause */
/* What tells this daemon, and a client's process, from any other. */
#ifndef DAEMON_IDENTITY_H
#define DAEMON_IDENTITY_H

#include "proto/msg.h"

/* Fills in the id, epoch, start and name. Returns false after logging why. */
bool identity_of_daemon(struct hello *self, uint16_t port);

/* For struct owner. */
uint32_t process_birth(uint32_t pid);

/* True only if the process is known to have ended. */
bool process_is_gone(const struct owner *owner);

/* From the kernel's generator. */
uint64_t random_u64(void);

#endif
