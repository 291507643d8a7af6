/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the rest of the daemon tells the reports. These calls are on the connect path: while
 * nothing fails and nobody watches, each costs a few loads and stores.
 */
#ifndef DAEMON_REPORT_REPORT_H
#define DAEMON_REPORT_REPORT_H

#include "daemon/conn/endpoint.h"

/* NULL if memory ran out. report_free() takes NULL. */
struct report *report_new(void);
void report_free(struct report *report);

/* Something that went wrong before there was a connection. Only the stage is required. */
struct refusal {
	const char *stage;
	const struct client *client; /* whom it concerns; NULL: administrators alone */
	const char *service;
	const struct address *peer;
};

/* Counts, keeps, logs and announces a failure. */
void report_refusal(struct daemon *daemon, const struct refusal *refusal,
		    const struct fault *fault);

void report_listener(const struct client *client, const char *service, const char *event);
void report_device(struct daemon *daemon, const struct device *device, enum device_change change);

void report_began(const struct endpoint *endpoint);
void report_ready(const struct endpoint *endpoint);
void report_ended(const struct endpoint *endpoint, const struct ending *ending,
		  const struct fault *fault);

/* The engine's call. */
void report_advanced(struct conn *conn, enum hs_state before);

#endif
