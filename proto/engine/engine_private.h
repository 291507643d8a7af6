/* SPDX-License-Identifier: BSD-2-Clause */
/* Functions that the engine's files share, and that nothing outside this folder calls. */
#ifndef PROTO_ENGINE_ENGINE_PRIVATE_H
#define PROTO_ENGINE_ENGINE_PRIVATE_H

#include "proto/engine/engine.h"

#define NO_BYTES ((struct bytes){ 0 })

/* The variable part of a pending message, kept so that it can be sent again. */
struct payload {
	char service[QPLINK_SERVICE_MAX + 1];
	uint8_t called[GID_SIZE];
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

/* Hands a connection to another peer's link. Its pending message starts afresh. */
void conn_move(struct conn *conn, struct peer_link *link);

/* The same, to the other link of its own peer. */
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
void peer_drop_aliases(struct peer *peer);

/* claim.c */

bool host_id_equal(const struct host_id *a, const struct host_id *b);
struct peer_link *link_for_claim(struct peer *peer, enum link_kind kind);

#endif
