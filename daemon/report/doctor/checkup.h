/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A checkup is a query about one peer that takes several steps: it sends the peer an empty request,
 * and then has every rail to it tried. The "doctor" and "paths" topics say what follows each step.
 * It ends with its last row, or with its client.
 */
#ifndef DAEMON_REPORT_DOCTOR_CHECKUP_H
#define DAEMON_REPORT_DOCTOR_CHECKUP_H

#include "daemon/conn/pairing.h"
#include "daemon/report/doctor/probe.h"
#include "daemon/report/report.h"

struct checkup;
typedef void checkup_step_fn(struct checkup *checkup);

struct checkup {
	struct row row;
	struct ipc_route route; /* as it was asked, with the address that is used */
	struct resolution resolution;
	usec_t began_at;
	struct loop_timer next_step;
	checkup_step_fn *step, *after_survey;

	struct conn_holder request;
	struct fault outcome; /* of the last request */
	struct host_id host;  /* peers come and go, so it is looked up at each step */
	struct rails rails;

	/* The doctor's. */
	size_t next_rail;
	struct size_trial trial;
	struct checkup *prev, *next;
};

/* Resolves over TCP where that can be had, so that a dead fabric does not hide the peer. */
int checkup_resolve(const struct row *row, const struct ipc_resolve *host,
		    struct resolution *resolution, struct fault *fault);

/* Sends the first request. Returns TOPIC_CONTINUES, or fails. */
int checkup_begin(const struct row *row, const struct ipc_route *route,
		  const struct resolution *resolution, checkup_step_fn *then, struct fault *fault);

/* In each of these, @then follows from the loop, however it goes. */
void checkup_request(struct checkup *checkup, struct transport *transport, checkup_step_fn *then);
void checkup_survey(struct checkup *checkup, checkup_step_fn *then);
void checkup_wait(struct checkup *checkup, usec_t wait, checkup_step_fn *then);

/* NULL if the peer has not answered, or has gone. */
struct peer *checkup_peer(const struct checkup *checkup);

/* The first says that there are no more rows. Both free the checkup. */
void checkup_finish(struct checkup *checkup);
void checkup_free(struct checkup *checkup);

/* Ends the client's checkup with this handle; with NULL, all of them. */
void checkups_close(struct report *report, const struct client *client, const uint64_t *handle);

#endif
