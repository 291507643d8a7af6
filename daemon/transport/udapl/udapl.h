/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the two uDAPL transports share: scm over TCP, and ucm over UD.
 *
 * The engine tells connections apart by ids that uDAPL does not carry. So each connection has a
 * struct udapl_call here, which joins an invented id to a socket (scm) or to a pair of ports (ucm).
 *
 * Ownership: a struct udapl_transport has a table of udapl_hosts, each of which is freed with the
 * engine's peer. A host owns its calls. A call lasts exactly as long as the engine's connection,
 * time-wait included. An accepted scm socket that has sent no request yet belongs to struct scm.
 * Everything runs on the loop's thread.
 */
#ifndef DAEMON_TRANSPORT_UDAPL_UDAPL_H
#define DAEMON_TRANSPORT_UDAPL_UDAPL_H

#include "daemon/transport/transport.h"
#include "proto/codec/udapl.h"

struct udapl_call;

struct udapl_host_key {
	struct address address; /* an IP address without a port, or a LID and service QP */
	void *via; /* for ucm, the local service QP through which that address is reached */
};

/* A uDAPL peer. It goes when its last connection does. */
struct udapl_host {
	struct transport_peer base;
	struct udapl_host_key key;
	struct udapl_transport *udapl;
	struct peer_link *link;
	struct udapl_call *calls;
	UT_hash_handle by_key;
};

/* The start of struct scm and of struct ucm, which fill in all but the last two fields. */
struct udapl_transport {
	struct transport transport;
	enum udapl_carrier carrier;
	/* The call's timer has expired. */
	void (*timer_expired)(struct udapl_call *call);
	/* Frees the structure in which the call is embedded. */
	void (*release)(struct udapl_call *call);

	struct udapl_host *hosts; /* by key */
	uint64_t ids_made;
};

struct udapl_call {
	struct udapl_transport *udapl;
	struct udapl_host *host; /* NULL until the engine is to know of it */
	uint64_t serial;	 /* of the id that stands for the peer's end */
	struct conn_id caller;	 /* our end, if we called; else zeros */
	bool refused;		 /* the engine has refused it and kept nothing */
	struct loop_timer timer;
	UT_hash_handle by_serial;
};

/* Fails if the settings forbid talking to @peer; with NULL, to any uDAPL peer. */
int udapl_check_policy(const struct settings *settings, const struct address *peer,
		       struct fault *fault);

/* The qualifier for a connection that uDAPL can carry, or 0 with a fault. */
uint16_t udapl_check_request(const struct settings *settings, const struct connect_request *request,
			     struct fault *fault);

struct udapl_host *udapl_host_find(struct udapl_transport *udapl, const struct udapl_host_key *key);

/* Finds or makes one. Returns NULL with a fault. */
struct udapl_host *udapl_host_get(struct udapl_transport *udapl, const struct udapl_host_key *key,
				  struct fault *fault);

/*
 * Turns a new request into @req, and finds or makes its host. Without one, it has reported why,
 * and the peer is owed udapl_refusal().
 */
struct udapl_host *udapl_admit(struct udapl_transport *udapl, const struct udapl_host_key *from,
			       uint16_t qualifier, const struct udapl_msg *request,
			       struct msg *req);

/* @via is being closed. Its hosts stay, with a NULL via, until their connections have ended. */
void udapl_detach_hosts(struct udapl_transport *udapl, const void *via);

static inline struct udapl_host *udapl_host_of(const struct peer_link *link)
{
	return container_of(transport_peer_of(link->peer), struct udapl_host, base);
}

static inline bool udapl_call_is_incoming(const struct udapl_call *call)
{
	return !call->caller.serial;
}

void udapl_call_init(struct udapl_call *call, struct udapl_transport *udapl);

/* Files a call for the engine's first REQ. If memory is short, frees it and returns false. */
bool udapl_call_place(struct udapl_call *call, struct udapl_host *host, const struct msg *req);

/* Hands the engine a request from udapl_admit(). May free the call. */
void udapl_call_present(struct udapl_call *call, struct udapl_host *host, struct msg *req);

void udapl_call_free(struct udapl_call *call);

/* For send(): the call that a message is for, or NULL. A stateless REJ marks it as refused. */
struct udapl_call *udapl_call_for(const struct peer_link *link, const struct msg *msg);

/* A REJ or DREQ in the peer's name, for what the transport has found out by itself. */
static inline struct msg udapl_ending(enum msg_op op, enum qplink_reason reason, const char *cause)
{
	return (struct msg){
		.op = op,
		.reason = reason,
		.text = { (const uint8_t *)cause, strlen(cause) },
	};
}

/* Gives a message its ids, and the engine the message. Never to be called from send(). */
void udapl_call_deliver(struct udapl_call *call, struct msg *msg);

/* Sets or moves the call's timer. With a @delay of 0 it expires at the end of this pass. */
void udapl_call_start_timer(struct udapl_call *call, usec_t delay);
void udapl_call_cancel_timer(struct udapl_call *call);

#endif
