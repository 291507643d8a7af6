/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The preload implements librdmacm's calls on libqplink's manual connections. A struct id stands
 * behind each struct rdma_cm_id, and owns its libqplink connection and listener. The program owns
 * its ids, except a request that it has not read yet, which belongs to the listener.
 *
 * One lock (process.h) guards every id and channel. The program's threads make the exported calls,
 * and one thread of the preload's own reads libqplink's events and translates them.
 */
#ifndef LIB_RDMACM_ID_H
#define LIB_RDMACM_ID_H

#include "lib/rdmacm/channel.h"
#include "lib/rdmacm/exports.h"
#include "lib/rdmacm/trailer.h"

/* How long a request waits for a listener; see connect.c. */
#define LISTENER_WAIT_MS 500

enum id_state {
	ID_IDLE,
	ID_BOUND,
	ID_LISTENING,

	ID_RESOLVING,
	ID_ADDR_RESOLVED,
	ID_ROUTE_RESOLVED,
	ID_CONNECTING,
	ID_RESPONDED, /* the peer has accepted, and our QP has yet to follow */

	ID_HELD, /* a request for a port that is bound, but not listening yet */
	ID_REQUESTED,
	ID_ACCEPTING,
	ID_LEAVING, /* still accepting, but the program has disconnected already */

	ID_CONNECTED,
	ID_ENDED, /* its last event has been queued, apart from TIMEWAIT_EXIT and DEVICE_REMOVAL */
};

/* What rdma_set_option() sets, and a listener passes on. */
struct id_options {
	uint32_t traffic_class; /* these two as in struct qplink_conn_options */
	uint32_t ack_timeout;
	bool ipv6_only;
};

struct id {
	struct rdma_cm_id cm;
	const char *mark; /* &id_mark, which tells it from an id of the real library */
	enum id_state state;
	bool synchronous;	      /* the channel is its own */
	unsigned int queued;	      /* events about it in its channel */
	unsigned int unacked;	      /* events that the program holds */
	struct event *unread_request; /* until that is taken, the program does not know the id */
	struct id_options options;

	struct qplink_conn *conn; /* always manual. That of a bound id only holds its device */
	struct qplink_listener *listener; /* holds the port, from the bind onwards */
	char device[QPLINK_DEVICE_MAX + 1];
	struct ibv_sa_path_rec path;
	struct trailer peer;
	struct ibv_ece ece; /* what our QP offers, or has agreed to */
	struct membership *memberships;
	uintptr_t held_by;   /* the serial of the bound id, while it is ID_HELD */
	bool holds_requests; /* it may have some in that state */
	bool is_abandoned; /* destroyed by the program, but its answer to a lookup has yet to arrive
			    */

	struct ibv_qp_init_attr *request_qp; /* of a listening endpoint: each request's QP */

	/* libqplink's user pointer. An event may outlive its id, so it cannot be an address. */
	uintptr_t serial; /* 0 in a forked child's copy */
	UT_hash_handle hh;

	void (*on_alarm)(struct id *id); /* set while it is in the list of alarms */
	int64_t alarm_at_ms;
	struct id *prev, *next;	   /* in that list */
	struct id *next_to_refuse; /* among the unread requests of a listener that is being
				      destroyed */
};

extern const char id_mark;

/* Its connection is only a lookup, which ends without an event. */
static inline bool id_is_datagram(const struct id *id)
{
	return id->cm.qp_type == IBV_QPT_UD;
}

static inline struct id *id_of(struct rdma_cm_id *cm)
{
	return (struct id *)cm;
}

static inline struct cm_channel *channel_of(const struct id *id)
{
	return (struct cm_channel *)id->cm.channel;
}

static inline void *id_user(const struct id *id)
{
	return (void *)id->serial; /* NOLINT(performance-no-int-to-ptr): never dereferenced */
}

static inline struct qplink_info info_of(struct qplink_conn *conn)
{
	struct qplink_info info = { .size = sizeof(info) };

	qplink_get_info(conn, &info);
	return info;
}

/* id.c, all under the process's lock. Without a @channel, an id is synchronous. */
int id_new(struct cm_channel *channel, void *context, struct id **result);
void id_free(struct id *id);

/* Withdraws its unread events; with a @membership, only those about that. */
void id_drop_events(struct id *id, const struct membership *membership);
int id_migrate(struct id *id, struct cm_channel *channel);
struct id *id_find(const void *user);
struct id *id_next(const struct id *previous);
void ids_disown(void);

/* Fills in the device, port and addresses that @info gives. */
int id_take_path(struct id *id, const struct qplink_info *info);

/* Takes the lock itself. */
bool id_is_in(const struct id *id, enum id_state state);

/* alarm.c, under the lock. Only the thread that reads events may set one. */
void alarm_set(struct id *id, int delay_ms, void (*on_alarm)(struct id *id));
void alarm_cancel(struct id *id);

/* Runs those that are due, and returns the time until the next, as a wait's timeout. */
int alarms_run(void);

/* event.c. Under the lock, queues an event for the caller to fill in; NULL without memory. */
struct event *event_post(struct id *id, enum rdma_cm_event_type type, int status);

/* Ends an exported call that has started something, or got @error. A synchronous id waits. */
int finish_call(struct id *id, int error);

/* connect.c. Under the lock, has rdma_init_qp_attr() answer for a new request. */
int plan_default_accept(struct id *id);

/* Takes the QP of an id that has been answered to RTS. -ECANCELED means that it has ended. */
int complete_connect(struct id *id);

/* multicast.c. The first asks the kernel which local address it would join @group from. */
int multicast_find_source(const struct id *id, struct sockaddr *group,
			  struct sockaddr_storage *source);
void multicast_leave_all(struct id *id);

/* qp.c */
int qp_move(struct id *id, enum ibv_qp_state state);
int qp_flush(struct id *id);
void qp_read_ece(struct id *id);

/* Takes the lock itself. Returns false if the QP goes on without ECE. */
bool qp_take_peers_ece(struct id *id);

/* address.c. The port of an IPv4 or IPv6 address, in network order; else NULL. */
in_port_t *port_in(struct sockaddr *address);

/* The service that stands for a port, in network order, of the id's port space. */
void name_service(const struct id *id, in_port_t port, char service[QPLINK_SERVICE_MAX + 1]);

/* The transport that the environment asks for, where the id can use it. */
enum qplink_transport transport_of(const struct id *id);

/* Refuses an address of any other family. */
int unsupported_family(void);

#endif
