/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the transports of other protocols share: uDAPL's scm and ucm, and the kernel's cm.
 *
 * The engine tells connections apart by ids that these do not carry. So each connection has a
 * struct foreign_call here, which joins an invented id to a socket (scm), a pair of ports (ucm) or
 * an id of librdmacm (cm).
 *
 * Ownership: a struct foreign_transport has a table of foreign_hosts, each of which is freed with
 * the engine's peer. A host owns its calls. A call lasts exactly as long as the engine's
 * connection, time-wait included. An accepted scm socket that has sent no request yet belongs to
 * struct scm. Everything runs on the loop's thread.
 */
#ifndef DAEMON_TRANSPORT_FOREIGN_H
#define DAEMON_TRANSPORT_FOREIGN_H

#include "daemon/transport/transport.h"

struct foreign_call;

struct foreign_host_key {
	struct address address; /* an IP address without a port, or a LID and service QP */
	void *via; /* for ucm, the local service QP through which that address is reached */
};

/* A peer. It goes when its last connection does. */
struct foreign_host {
	struct transport_peer base;
	struct foreign_host_key key;
	struct foreign_transport *foreign;
	struct peer_link *link;
	struct foreign_call *calls;
	UT_hash_handle by_key;
};

/* The start of such a transport's state, which fills in all but the last two fields. */
struct foreign_transport {
	struct transport transport;
	enum link_kind link_kind;
	/* The call's timer has expired. */
	void (*timer_expired)(struct foreign_call *call);
	/* Frees the structure in which the call is embedded. */
	void (*release)(struct foreign_call *call);

	struct foreign_host *hosts; /* by key */
	uint64_t ids_made;
};

struct foreign_call {
	struct foreign_transport *foreign;
	struct foreign_host *host; /* NULL until the engine is to know of it */
	uint64_t serial;	   /* of the id that stands for the peer's end */
	struct conn_id caller;	   /* our end, if we called; else zeros */
	bool refused;		   /* the engine has refused it and kept nothing */
	struct loop_timer timer;
	UT_hash_handle by_serial;
};

struct foreign_host *foreign_host_find(struct foreign_transport *foreign,
				       const struct foreign_host_key *key);

/* Finds or makes one. Returns NULL with a fault. */
struct foreign_host *foreign_host_get(struct foreign_transport *foreign,
				      const struct foreign_host_key *key, struct fault *fault);

/* Fails unless security.allow admits @peer. */
int foreign_check_allowed(const struct settings *settings, const struct address *peer,
			  struct fault *fault);

/* Gives a request what such protocols lack: a service, named by the port, and a deadline. */
void foreign_complete_request(const struct foreign_transport *foreign, uint16_t port,
			      struct msg *req);

/* Has a request counted and logged that the engine never gets to see. */
void foreign_report_refusal(const struct foreign_transport *foreign, const struct msg *req,
			    const struct address *from, const struct fault *cause);

/* @via is being closed. Its hosts stay, with a NULL via, until their connections have ended. */
void foreign_detach_hosts(struct foreign_transport *foreign, const void *via);

static inline struct foreign_host *foreign_host_of(const struct peer_link *link)
{
	return container_of(transport_peer_of(link->peer), struct foreign_host, base);
}

static inline bool foreign_call_is_incoming(const struct foreign_call *call)
{
	return !call->caller.serial;
}

void foreign_call_init(struct foreign_call *call, struct foreign_transport *foreign);

/* Files a call for the engine's first REQ. If memory is short, frees it and returns false. */
bool foreign_call_place(struct foreign_call *call, struct foreign_host *host,
			const struct msg *req);

/* Hands the engine a new request. May free the call. */
void foreign_call_present(struct foreign_call *call, struct foreign_host *host, struct msg *req);

void foreign_call_free(struct foreign_call *call);

/* For send(): the call that a message is for, or NULL. A stateless REJ marks it as refused. */
struct foreign_call *foreign_call_for(const struct peer_link *link, const struct msg *msg);

/* A REJ or DREQ in the peer's name, for what the transport has found out by itself. */
static inline struct msg foreign_ending(enum msg_op op, enum qplink_reason reason,
					const char *cause)
{
	return (struct msg){
		.op = op,
		.reason = reason,
		.text = { (const uint8_t *)cause, strlen(cause) },
	};
}

/* Gives a message its ids, and the engine the message. Never to be called from send(). */
void foreign_call_deliver(struct foreign_call *call, struct msg *msg);

/* Sets or moves the call's timer. With a @delay of 0 it expires at the end of this pass. */
void foreign_call_start_timer(struct foreign_call *call, usec_t delay);
void foreign_call_cancel_timer(struct foreign_call *call);

#endif
