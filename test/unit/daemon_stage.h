/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The daemon's lower layers with one application on the socket, which the test plays. A test builds
 * the part that it is about on top of this, and stands in for whatever lies above that.
 */
#ifndef TEST_UNIT_DAEMON_STAGE_H
#define TEST_UNIT_DAEMON_STAGE_H

#include "daemon/client/client.h"
#include "test/unit/proto_test.h"

struct daemon_stage {
	struct settings *settings;
	struct loop loop;
	struct quotas quotas;
	struct clients clients;
	usec_t now;
	char folder[32];

	int app; /* the application's end of the socket */
	struct wire unread;
	uint8_t packet[IPC_PACKET_MAX];
};

extern struct daemon_stage stage;

/* @settings is the text of a configuration file. The loop's flush() must call clients_flush(). */
void stage_start(const char *settings, const struct loop_ops *loop_ops,
		 const struct client_ops *client_ops);

/* Between these two, the test destroys what it has built. The second checks the quotas. */
void stage_stop(void);
void stage_destroy(void);

/* Runs the loop until it has nothing to do. */
void settle(void);

/* Opens another socket, which becomes stage.app, and sends nothing on it. */
void app_open(void);
void app_send(struct ipc_msg msg);
void app_greet(void);

/* Takes the next message, if one has come. Its bytes are good until the next call. */
bool app_receive(struct ipc_msg *msg);
struct ipc_msg app_expect(enum ipc_op op);
void app_expect_ended(uint64_t handle, enum qplink_reason reason, const char *words);

#endif
