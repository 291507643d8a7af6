/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What is counted for each device, transport and service. The set of services is bounded: those
 * with a [qp service] section, and the first limits.metric_services that are used here. The rest
 * count as one, and so do those that the reader may not see.
 */
#ifndef DAEMON_REPORT_SERIES_H
#define DAEMON_REPORT_SERIES_H

#include "daemon/report/metrics.h"

/* Hashed as bytes. An empty name stands for one that is not known, or has no label. */
struct series_key {
	char device[QPLINK_DEVICE_MAX + 1];
	char service[QPLINK_SERVICE_MAX + 2];
	uint8_t transport; /* enum qplink_transport */
};

struct series {
	struct series_key key;
	uint64_t connections; /* only in a snapshot */
	struct histogram handshakes;
	uint64_t failures[REASON_COUNT + 1];
	UT_hash_handle by_key;
};

struct endpoint;

/*
 * Gives the service a label if there is room. Only a local process's use does, not a peer's word.
 */
void series_note_use(struct report *report, const char *service, uint32_t uid);

/* Returns NULL if memory is short. @device and @service may be NULL. */
struct series *series_get(struct report *report, const char *device,
			  enum qplink_transport transport, const char *service);
struct series *series_of_endpoint(struct report *report, const struct endpoint *endpoint);

/* A table of the figures as @reader may see them, to be freed with series_free(). */
struct series *series_snapshot(struct report *report, struct client *reader);
void series_free(struct series *table);
void series_destroy(struct metrics *metrics);

#endif
