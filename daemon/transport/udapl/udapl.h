/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What scm and ucm share. The engine tells connections apart by ids that uDAPL does not carry,
 * so each has a call here, which joins a made-up id to a socket or to a pair of ports. A call
 * lasts exactly as long as the engine's connection, time-wait included.
 */
#ifndef DAEMON_TRANSPORT_UDAPL_UDAPL_H
#define DAEMON_TRANSPORT_UDAPL_UDAPL_H

#include "daemon/transport/transport.h"
#include "proto/codec/udapl.h"

extern const struct transport scm_transport, ucm_transport;

struct udapl_call;

struct udapl_host_key {
	struct address address; /* an IP address without a port, or a LID and service QP */
	void *via;		/* the transport's own: where that address is valid */
};

/* A uDAPL peer. It goes when its last connection does. */
struct udapl_host {
	struct remote remote;
	struct udapl_host_key key;
	struct udapl_hosts *hosts;
	struct peer_link *link;
	struct udapl_call *calls;
	UT_hash_handle by_key;
};

/* One transport's peers. It fills in all but the last two fields. */
struct udapl_hosts {
	struct daemon *daemon;
	const struct transport *transport;
	enum udapl_carrier carrier;
	void (*wake)(struct udapl_call *call);
	void (*release)(struct udapl_call *call); /* frees the structure around it */

	struct udapl_host *table;
	uint64_t ids_made;
};

struct udapl_call {
	struct udapl_hosts *hosts;
	struct udapl_host *host; /* NULL until the engine is to know of it */
	uint64_t serial;	 /* of the id that stands for the peer's end */
	struct conn_id caller;	 /* our end, if we called; else zeros */
	bool turned_away;	 /* the engine has refused it and kept nothing */
	struct event *timer;
	UT_hash_handle by_serial;
};

/* Fails if the settings forbid talking to @peer; with NULL, to any uDAPL peer. */
int udapl_check_policy(const struct daemon *daemon, const struct address *peer,
		       struct fault *fault);

/* The qualifier for a connection that uDAPL can carry, or 0 with a fault. */
uint16_t udapl_check_request(const struct daemon *daemon, const struct connect_request *request,
			     struct fault *fault);

struct udapl_host *udapl_host_find(struct udapl_hosts *hosts, const struct udapl_host_key *key);

/* Finds or makes one. Returns NULL with a fault. */
struct udapl_host *udapl_host_get(struct udapl_hosts *hosts, const struct udapl_host_key *key,
				  struct fault *fault);

/*
 * Turns a new request into @req, and finds or makes its host. Without one, it has reported why,
 * and the peer is owed udapl_refusal().
 */
struct udapl_host *udapl_admit(struct udapl_hosts *hosts, const struct udapl_host_key *from,
			       uint16_t qualifier, const struct udapl_msg *request,
			       struct msg *req);

/* @via is going. Its hosts stay, with a NULL one, until their connections have ended. */
void udapl_hosts_strand(struct udapl_hosts *hosts, const void *via);

static inline struct udapl_host *udapl_host_of(const struct peer_link *link)
{
	return link->peer->user;
}

/* These two free the call if they fail, which they do only for want of memory. */
bool udapl_call_init(struct udapl_call *call, struct udapl_hosts *hosts);
/* For the first REQ that the engine sends. */
bool udapl_call_place(struct udapl_call *call, struct udapl_host *host, const struct msg *req);

/* Hands the engine a request from udapl_admit(). May free the call. */
void udapl_call_present(struct udapl_call *call, struct udapl_host *host, struct msg *req);

void udapl_call_free(struct udapl_call *call);

/* For send(): the call that a message is for, or NULL. Notes if that turns the call away. */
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

/* Has the transport's wake() called from the loop, in place of any earlier wish. */
void udapl_call_wake_in(struct udapl_call *call, usec_t delay);

/* Where uDAPL reaches this daemon on a port; ADDRESS_NONE while ucm is not in use there. */
struct address ucm_address(const struct daemon *daemon, const struct port *port);

#endif
