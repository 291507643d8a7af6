/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells systemd how the daemon is doing. Without systemd these calls do nothing. */
#ifndef DAEMON_BASE_NOTIFY_H
#define DAEMON_BASE_NOTIFY_H

#include <stdbool.h>
#include <stdint.h>

/* Whether a service manager listens for these notifications. */
bool notify_is_heard(void);

/* Start-up or a reload is over. */
void notify_ready(void);
void notify_reloading(void);
void notify_stopping(void);

/* Resets the watchdog and sets the line that `systemctl status` shows. */
void notify_alive(const char *status);

/* The longest pause between calls of notify_alive(), in microseconds; UINT64_MAX for any. */
uint64_t notify_interval(void);

#endif
