/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The context's session with its daemon: the greeting, the messages that come, the daemon's loss,
 * and the greeting of the next one. Each message goes to the handle that it names.
 *
 * The context owns the session. The reader or the service thread runs it, under the lock.
 */
#ifndef LIB_IPC_SESSION_H
#define LIB_IPC_SESSION_H

#include "lib/base/context.h"
#include "lib/ipc/daemon_socket.h"

/* The session's calls about what belongs to no handle. */
struct session_ops {
	/* A daemon has answered. This comes before the handles' daemon_connected(). */
	void (*daemon_connected)(struct qplink_context *context);
	/* This comes before the handles' daemon_lost(). */
	void (*daemon_lost)(struct qplink_context *context);
	void (*service_up)(struct qplink_context *context, struct bytes service);
	/* A REQUEST has come for a QP that is to join a ready group. */
	void (*join)(struct qplink_context *context, const struct ipc_msg *request);
	void (*device_changed)(struct qplink_context *context, const struct ipc_device *notice);
	/* Whether the daemon may be inside a verbs call on one of our QPs. */
	bool (*daemon_holds_qps)(const struct qplink_context *context);
};

struct session {
	struct qplink_context *context;
	const struct session_ops *ops;
	uint64_t identity;	  /* the same for every daemon that this context meets */
	bool is_up;		  /* a daemon has answered the greeting, and is still there */
	uint32_t timeout_ms;	  /* the daemon's default for a handshake */
	uint32_t features;	  /* enum ipc_feature: the present daemon's */
	struct fault down_reason; /* why it is not up */
	struct loop_timer reconnect;
	struct daemon_socket socket;
};

extern const struct loop_ops session_loop_ops;

/* Attaches the zeroed @session to @context. Call session_destroy() even if this fails. */
int session_init(struct session *session, struct qplink_context *context,
		 const struct session_ops *ops, const char *path);
void session_destroy(struct session *session);

/* Connects for the first time, and waits for the daemon's greeting, or if @waits for its start. */
int session_open(struct session *session, uint32_t timeout_ms, bool waits);

/* Fails, naming @what, if the present daemon lacks a feature. Without a daemon it cannot tell. */
int session_check_feature(const struct qplink_context *context, enum ipc_feature feature,
			  const char *what);

/* Closes the socket, and tells every handle. */
void session_close(struct session *session);

static inline bool session_is_up(const struct qplink_context *context)
{
	return context->session->is_up;
}

/* Queues a message, or drops it if there is no daemon. */
void session_send(struct qplink_context *context, const struct ipc_msg *msg);

/* Sends the CLOSE of a handle, with @cause as its text. */
void session_send_close(struct qplink_context *context, uint64_t id, enum qplink_reason reason,
			const char *cause);

/* Returns now plus @timeout_ms. A timeout of 0 stands for the daemon's default. */
usec_t session_deadline(const struct qplink_context *context, uint32_t timeout_ms);

/* Explains a deadline that has passed while we waited for the daemon to do @what. */
void session_explain_timeout(const struct qplink_context *context, struct fault *fault,
			     const char *what);

/* Turns the daemon's ENDED into a fault. */
void fault_from_end(struct fault *fault, const struct ipc_end *end);

#endif
