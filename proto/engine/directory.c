// SPDX-License-Identifier: BSD-2-Clause
/*
 * Maps addresses to peers, and applies what a HELLO says about who is where.
 *
 * Each address has at most one owner: the peer that calls to it go to. A peer is unidentified from
 * the first call to an address until a HELLO gives its host id. Other peers may call from an
 * address that they do not own, as hosts behind one NAT address do, so only an answer to our own
 * HELLO shows who is there.
 */
#include <stdlib.h>

#include "proto/engine/engine_private.h"

/* A peer's other addresses are believed for this long, as they may pass to another host. */
#define ALIAS_LIFETIME (60 * SECOND)

/* Beyond this many, a peer's oldest addresses are forgotten once they are no longer believed. */
#define ALIASES_KEPT 8

/* An address and the peer that owns it. */
struct alias {
	struct address address;
	struct peer *peer;
	usec_t learned_at;
	UT_hash_handle by_address;
	struct alias *prev, *next;
};

static void alias_free(struct alias *alias)
{
	table_remove(alias->peer->engine->aliases, by_address, alias);
	DL_DELETE(alias->peer->aliases, alias);
	free(alias);
}

static void alias_forget(struct engine *engine, const struct address *address)
{
	struct alias *alias = table_find(engine->aliases, by_address, address);

	if (alias)
		alias_free(alias);
}

void peer_drop_aliases(struct peer *peer)
{
	struct alias *alias, *next;

	DL_FOREACH_SAFE(peer->aliases, alias, next)
		alias_free(alias);
}

static bool alias_expired(const struct alias *alias, usec_t now)
{
	return now > alias->learned_at + ALIAS_LIFETIME &&
	       !address_equal(&alias->address, &alias->peer->address);
}

/* Makes an address the peer's, unless it is another's. False if memory ran out. */
static bool alias_learn(struct peer *peer, const struct address *address)
{
	struct engine *engine = peer->engine;
	const usec_t now = engine_now(engine);
	struct alias *alias, *next;
	int count;

	DL_COUNT(peer->aliases, alias, count);
	DL_FOREACH_SAFE(peer->aliases, alias, next) {
		if (count > ALIASES_KEPT && alias_expired(alias, now)) {
			alias_free(alias);
			count--;
		}
	}
	alias = table_find(engine->aliases, by_address, address);
	if (alias) {
		if (alias->peer == peer)
			alias->learned_at = now;
		return true;
	}
	alias = malloc(sizeof(*alias));
	if (!alias)
		return false;
	*alias = (struct alias){ .address = *address, .peer = peer, .learned_at = now };
	if (!table_add(engine->aliases, by_address, address, alias)) {
		free(alias);
		return false;
	}
	DL_APPEND(peer->aliases, alias);
	return true;
}

struct peer *engine_address_owner(struct engine *engine, const struct address *address)
{
	struct alias *alias = table_find(engine->aliases, by_address, address);

	if (!alias)
		return NULL;
	if (!alias_expired(alias, engine_now(engine)))
		return alias->peer;
	alias_free(alias);
	return NULL;
}

struct peer *engine_peer_at(struct engine *engine, const struct address *address,
			    struct fault *fault)
{
	struct peer *peer = engine_address_owner(engine, address);

	if (peer)
		return peer;
	peer = peer_new(engine, address, fault);
	if (!peer || alias_learn(peer, address))
		return peer;
	peer_free(peer, PEER_CAUSE_NO_MEMORY);
	fault_no_memory(fault);
	return NULL;
}

struct peer *engine_peer_by_id(struct engine *engine, const struct host_id *id)
{
	return table_find(engine->by_id, by_id, id);
}

struct peer *engine_peer_by_epoch(struct engine *engine, uint64_t epoch)
{
	return table_find(engine->by_epoch, by_epoch, &epoch);
}

/* Ends those claimed connections of @holder that named a host other than @peer. */
static void verify_claims(struct peer *holder, const struct peer *peer)
{
	struct conn *conn;

	DL_FOREACH(holder->conns, conn)
		if (conn->hs.was_ready && memcmp(&conn->host, &peer->id, sizeof(peer->id)) != 0)
			conn_abandon(conn, QPLINK_REASON_HOST_REBOOTED, NULL);
}

/* An unidentified peer has turned out to be one that we know. */
static void peer_merge(struct peer *unidentified, struct peer *peer)
{
	verify_claims(unidentified, peer);
	while (unidentified->conns)
		conn_move(unidentified->conns, &peer->links[unidentified->conns->link->kind]);
	peer_free(unidentified, PEER_CAUSE_MERGED);
}

/* Has the peer greeted at the IP address that it was seen at last, if it has any left. */
static void greet_elsewhere(struct peer *peer)
{
	const struct alias *alias, *latest = NULL;

	DL_FOREACH(peer->aliases, alias)
		if (alias->address.kind == ADDRESS_IP &&
		    (!latest || alias->learned_at >= latest->learned_at))
			latest = alias;
	if (latest)
		peer->address = latest->address;
	peer->has_no_address = !latest;
	/* A stopped daemon is waited for only while its host can be asked, so the timeout now runs.
	 */
	if (!latest)
		peer->contact.stopping = false;
	contact_reset_backoff(&peer->contact);
	peer_schedule(peer);
}

static bool has_dialled(const struct conn *conn, const struct address *address)
{
	return address->kind != ADDRESS_IP || !conn->payload ||
	       !memcmp(conn->payload->called, address->bytes, GID_SIZE);
}

/*
 * @peer has answered at the address where we greet @old. Under the same name, it is that host after
 * a reboot. Under another, only the address has moved, which says nothing about @old's life. Either
 * way, unanswered requests go to whoever has their address now.
 */
static void peer_yield_address(struct peer *old, struct peer *peer)
{
	const bool has_rebooted = !strcmp(old->name, peer->name);
	struct conn *conn, *next;

	DL_FOREACH_SAFE(old->conns, conn, next)
		if (conn->hs.state == HS_REQUESTING &&
		    (has_rebooted || has_dialled(conn, &old->address)))
			conn_move(conn, &peer->links[conn->link->kind]);
	if (has_rebooted) {
		peer_retire(old, PEER_CAUSE_REBOOTED);
		return;
	}
	if (engine_address_owner(old->engine, &old->address) == old)
		alias_forget(old->engine, &old->address);
	greet_elsewhere(old);
}

/* The known peer with the HELLO's id, else the address's unidentified owner, else a new peer. */
static struct peer *peer_for_hello(struct engine *engine, struct peer *address_owner,
				   const struct address *from, const struct hello *hello,
				   struct fault *fault)
{
	struct peer *peer = engine_peer_by_id(engine, &hello->id);

	if (peer)
		return peer;
	peer = address_owner && !address_owner->contact.epoch ? address_owner :
								peer_new(engine, from, fault);
	if (!peer)
		return NULL;
	peer->id = hello->id;
	if (!table_add(engine->by_id, by_id, id, peer)) {
		fault_no_memory(fault);
		return NULL;
	}
	verify_claims(peer, peer);
	return peer;
}

static void reconcile(struct peer *peer, enum hello_news news)
{
	if (news == HELLO_RESTARTED) {
		for (enum link_kind kind = 0; kind < LINK_KINDS; kind++)
			engine_link_down(&peer->links[kind]);
		peer_signal_all(peer, HS_PEER_RESTARTED);
	} else if (news == HELLO_FORGOT) {
		peer_signal_all(peer, HS_PEER_FORGOT);
	}
}

/* A failure to index it only means that datagrams go unanswered until the next greeting. */
static void index_epoch(struct peer *peer, enum hello_news news)
{
	struct engine *engine = peer->engine;

	if (news == HELLO_RESTARTED)
		table_remove(engine->by_epoch, by_epoch, peer);
	if (!peer->by_epoch.tbl)
		(void)table_add(engine->by_epoch, by_epoch, contact.epoch, peer);
}

/*
 * A peer that called from an address while another owned it has that address without owning it.
 * If we are greeting such a peer there and @peer answers instead, it has to yield too.
 */
static void replace_peers_at_address(struct peer *peer, const struct address *from)
{
	struct peer *other, *next;

	DL_FOREACH_SAFE(peer->engine->peers, other, next)
		if (other != peer && other->contact.epoch && address_equal(&other->address, from) &&
		    other->contact.greet_gap && !other->links[LINK_STREAM].up &&
		    !other->has_no_address)
			peer_yield_address(other, peer);
}

/* Whether @old names the port that a HELLO came from, or else the port that the HELLO names. */
static bool is_at_port(const struct address *old, const struct address *from,
		       const struct port_address *named)
{
	const bool seen = from->kind == old->kind;

	if (old->kind == ADDRESS_LID)
		return old->lid == (seen ? from->lid : named->lid);
	return !memcmp(old->bytes, seen ? from->bytes : named->gid, GID_SIZE);
}

static bool share_a_kernel(const struct host_id *a, const struct host_id *b)
{
	return !memcmp(a->boot + BOOT_NAMESPACE_SIZE, b->boot + BOOT_NAMESPACE_SIZE,
		       sizeof(a->boot) - BOOT_NAMESPACE_SIZE);
}

/*
 * A host comes back from a reboot with another identity and service QP, so it is known by its
 * port. The name must fit too, as each InfiniBand subnet hands out the same LIDs.
 */
static void retire_rebooted_fabric_peers(struct peer *peer, const struct address *from,
					 const struct hello *hello)
{
	struct engine *engine = peer->engine;
	struct peer *other, *next;

	engine->may_have_stopped_fabric_peers = false;
	DL_FOREACH_SAFE(engine->peers, other, next) {
		if (!peer_is_stopped_on_fabric(other))
			continue;
		if (is_at_port(&other->address, from, &hello->fabric) &&
		    !strcmp(other->name, peer->name) && !share_a_kernel(&other->id, &peer->id))
			peer_retire(other, PEER_CAUSE_REBOOTED);
		else
			engine->may_have_stopped_fabric_peers = true;
	}
}

/* Settles who owns @from, now that @peer has sent a HELLO from it. */
static void update_address(struct peer *peer, struct peer *address_owner,
			   const struct address *from, const struct hello *hello)
{
	if (address_owner && address_owner != peer) {
		if (!address_owner->contact.epoch)
			peer_merge(address_owner, peer);
		else if (hello->is_answer && address_equal(&address_owner->address, from))
			peer_yield_address(address_owner, peer);
		else if (hello->is_answer)
			alias_forget(peer->engine, from);
		else
			/* Several hosts may call from one address, so ask who answers there. */
			peer->engine->ops->greet(address_owner);
	}
	/* An IP address also tells a stopped daemon from a dead host, so it is the better one. */
	if (from->kind == ADDRESS_IP || peer->address.kind != ADDRESS_IP || peer->has_no_address)
		peer->address = *from;
	peer->has_no_address = false;
	alias_learn(peer, from);
}

struct peer *engine_hello(struct engine *engine, const struct address *from,
			  const struct hello *hello, struct fault *fault)
{
	const uint8_t version = contact_agree(&engine->self, hello, fault);
	struct peer *address_owner = engine_address_owner(engine, from);
	struct peer *peer =
		version ? peer_for_hello(engine, address_owner, from, hello, fault) : NULL;
	enum hello_news news;

	if (!peer)
		return NULL;
	news = contact_take_hello(&peer->contact, hello, version);
	if (news == HELLO_STALE) {
		fault_set(fault, QPLINK_REASON_NONE, "the greeting is from an earlier start");
		return NULL;
	}
	memcpy(peer->name, hello->name, sizeof(peer->name));
	text_make_printable(peer->name);
	peer_heard(peer);
	peer_update_state(peer, news == HELLO_RESTARTED ? PEER_CAUSE_RESTARTED : PEER_CAUSE_HELLO);
	index_epoch(peer, news);
	reconcile(peer, news);
	update_address(peer, address_owner, from, hello);
	/* Skip this scan of all peers on a first HELLO. A peer that needs it greets again. */
	if (hello->is_answer && news != HELLO_FIRST)
		replace_peers_at_address(peer, from);
	if (engine->may_have_stopped_fabric_peers)
		retire_rebooted_fabric_peers(peer, from, hello);
	peer_schedule(peer);
	return peer;
}
