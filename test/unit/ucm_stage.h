/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The real ucm transport and engine, on a virtual clock. The test is both the application and the
 * uDAPL peer, whose datagrams pass through a stand-in for the service QP.
 */
#ifndef TEST_UNIT_UCM_STAGE_H
#define TEST_UNIT_UCM_STAGE_H

#include "daemon/transport/udapl/ucm.h"

#define OUR_LID 1
#define OUR_SERVICE_QPN 0x12
#define OUR_QPN 0x13
#define OUR_MAX_DEPTH 32
#define QUALIFIER 45248
#define SENT_MAX 4096

struct sent {
	usec_t at;
	struct address to;
	struct udapl_msg udapl;
	uint8_t bytes[UDAPL_MSG_MAX];
};

struct stage {
	struct loop loop;
	struct engine engine;
	struct security security;
	struct transports transports;
	struct ucm ucm;
	struct settings *settings;
	usec_t now;

	/* For the test to set. */
	bool sends_fail;
	enum qplink_reason refusal; /* of every new request */

	/* What the application has been told. */
	struct conn *conn; /* the latest */
	unsigned int requests, readies, endings;
	enum qplink_reason reason;
	char data[QPLINK_DATA_MAX_UDAPL + 1]; /* the peer's latest */
	struct fault reported;

	struct sent sent[SENT_MAX];
	size_t sent_count, taken;
};

extern struct stage stage;

/* For cmocka. The end lets time pass, and fails if anything but a ready connection remains. */
int stage_begin(void **state);
int stage_end(void **state);

/* Runs all that falls due within @time. */
void pass_time(usec_t time);

/* A datagram comes from the QP numbered @from_qpn. */
void arrive_from(uint32_t from_qpn, struct udapl_msg udapl);

/* The application's calls. Each asks for an rd_in of 1 and an rd_out of 16. */
void app_connect(uint16_t lid, uint32_t service_qpn, const char *data);
void app_accept(const char *data);
void app_close(enum qplink_reason reason, const char *data);

void remove_device(void);

#endif
