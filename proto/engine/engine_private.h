/* SPDX-License-Identifier: BSD-2-Clause */
/* Functions that the engine's files share, and that nothing outside this folder calls. */
#ifndef PROTO_ENGINE_ENGINE_PRIVATE_H
#define PROTO_ENGINE_ENGINE_PRIVATE_H

#include "proto/engine/engine.h"

#define NO_BYTES ((struct bytes){ 0 })

/* The variable part of a pending message, kept so that it can be sent again. */
struct payload {
	char service[QPLINK_SERVICE_MAX + 1];
	struct address called;
	struct label label;
	uint16_t text_size;
	uint16_t data_size;
	uint8_t bytes[]; /* the text, then the data */
};

static inline usec_t engine_now(struct engine *engine)
{
	return engine->ops->now(engine);
}

/* The peer's demand has changed, or its links have work: look at it in the next run. */
static inline void peer_schedule(struct peer *peer)
{
	timer_set(&peer->engine->peer_timers, &peer->timer, 0);
}

/*
 * Its daemon has said GOODBYE, and we know it only by a fabric address. That names a service QP,
 * which ends with the daemon, so we cannot greet the next one.
 */
static inline bool peer_is_stopped_on_fabric(const struct peer *peer)
{
	return peer->contact.stopping && address_is_fabric(&peer->address);
}

/* Text that may be NULL, cut to what a message can carry. */
static inline struct bytes cause_bytes(const char *text)
{
	return (struct bytes){ (const uint8_t *)text, text ? strnlen(text, MSG_TEXT_MAX) : 0 };
}

/* An idle connection, under a new id if @local is NULL. */
struct conn *conn_new(struct peer_link *link, const struct conn_id *local, uint32_t uid);
void conn_free(struct conn *conn);

/* Whether this epoch made the id, and so knows all there is to know about it. */
bool conn_id_is_ours(const struct engine *engine, const struct conn_id *id);

/* Brings the link's queue and window in line with a delivery state. */
void conn_update_queue(struct conn *conn, enum hs_delivery delivery);

/* The address that an unanswered request is for. For any other connection, its peer's. */
struct address conn_called(const struct conn *conn);

/* Hands a connection to another peer's link. Its pending message starts afresh. */
void conn_move(struct conn *conn, struct peer_link *link);

/* The same for an unanswered request, whose address another host has now. */
void conn_ask_other_host(struct conn *conn, struct peer *peer);

/* Hands a connection to the other link of its own peer. */
void conn_switch_link(struct conn *conn, struct peer_link *link);

/*
 * Steps the handshake and carries out its actions. @msg is the message that came, if any; for a
 * local end it only carries the cause.
 */
void conn_step(struct conn *conn, const struct hs_input *input, const struct msg *msg);

/* The same for an event that has no details. */
void conn_signal(struct conn *conn, enum hs_event event);

/* Ends a connection without telling the peer. @cause may be NULL. */
void conn_abandon(struct conn *conn, enum qplink_reason reason, const char *cause);

/* Sends at once, outside the queue and the window. Does nothing if the link is down. */
void link_send(struct peer_link *link, const struct msg *msg);

/* The same for a message that has nothing but its operation. */
void link_send_signal(struct peer_link *link, enum msg_op op);

/* Sends from the queue while the window has room. */
void link_pump(struct peer_link *link);

/* Takes in a message about a connection. */
void conn_receive(struct peer_link *link, const struct msg *msg);

struct peer *peer_new(struct engine *engine, const struct address *address, struct fault *fault);

/* Frees the peer with its connections, none of which may still have a user. */
void peer_free(struct peer *peer, enum peer_cause cause);

/* Ends all the peer's connections, without telling it, and frees it. */
void peer_retire(struct peer *peer, enum peer_cause cause);

/* Notes a sign of life at this moment, without reporting the change of state that it may bring. */
void peer_heard(struct peer *peer);

/* The one setter of peer->state. */
void peer_set_state(struct peer *peer, enum peer_state state, enum peer_cause cause);

/*
 * Brings peer->state in line with peer->contact. Call it after anything that changes the contact.
 */
void peer_update_state(struct peer *peer, enum peer_cause cause);

void peer_signal_all(struct peer *peer, enum hs_event event);

/* Takes in what any message but HELLO says about its sender. */
void peer_take_message(struct peer *peer, const struct msg *msg);

/* directory.c */

void peer_drop_aliases(struct peer *peer);
bool peer_has_several_addresses(const struct peer *peer);

/* Greets the peer at each of its IP addresses but the first; if it is quiet, at its port's too. */
void peer_greet_elsewhere(struct peer *peer);

/* Whether the peer can say if an address is still its own, since no NAT lies between. */
bool peer_can_verify(const struct peer *peer, const struct address *address);

/* Has a request wait for whoever answers at its address, which its peer says that it has lost. */
void conn_redirect(struct conn *conn);

/* The same for each request whose address this peer, which has gone quiet, no longer has. */
void peer_redirect_stranded(struct peer *peer);

/* Whether the same machine has been heard since, after a reboot. It looks at every peer. */
bool peer_has_successor(const struct peer *peer);

/* paths.c */

/* The peer has a new daemon, whose ports are yet to come. */
void paths_meet_daemon(struct peer *peer);
void paths_receive_ports(struct peer *peer, struct bytes list);

/* Sends the CHECKs that are due, and frees idle paths. Returns when it must run again. */
usec_t paths_run(struct peer *peer, usec_t now);

/* Calls ops->choose_path() for the requests that await one, if there is news for them. */
void paths_offer(struct peer *peer);

/* Whether the verdict on a path depends on hearing the peer's daemon some other way. */
bool paths_are_in_doubt(const struct peer *peer);
void paths_free(struct peer *peer);

void conn_stop_awaiting_path(struct conn *conn);
void conn_leave_path(struct conn *conn);

/* claim.c */

bool host_id_equal(const struct host_id *a, const struct host_id *b);
struct peer_link *link_for_claim(struct peer *peer, enum link_kind kind);

/* Whether @peer may be the machine with this hardware, after a reboot. Our own host cannot. */
static inline bool peer_may_be_machine(const struct peer *peer, uint64_t hardware)
{
	return (!hardware || !peer->hardware || hardware == peer->hardware) &&
	       !host_id_equal(&peer->id, &peer->engine->self.id);
}

/* The IP address that the peer's end of a RoCE connection has, with the daemon's port; or none. */
struct address conn_far_address(const struct conn *conn, uint16_t port);

/* Hands over the claimed connections whose hosts have been met since, at some other address. */
void claims_join_known_hosts(struct peer *unidentified);

/* @peer has answered where a claimed connection expected another host. */
void claim_look_elsewhere(struct conn *conn, const struct peer *peer);

#endif
