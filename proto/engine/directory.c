// SPDX-License-Identifier: BSD-2-Clause
/*
 * Maps addresses to peers, and applies what a HELLO says about who is where.
 *
 * Each address has at most one owner: the peer that calls to it go to. A peer is unidentified from
 * the first call to an address until a HELLO gives its host id. Other peers may call from an
 * address that they do not own, as hosts behind one NAT address do, so only an answer to our own
 * HELLO shows who is there.
 *
 * An address may pass to another host at any time. So each request asks its receiver to verify the
 * address that was called, and a peer that has gone quiet is greeted at all of its addresses.
 */
#include <stdlib.h>

#include "proto/engine/engine_private.h"

/* A peer's other addresses are believed for this long, if it cannot verify them. */
#define ALIAS_LIFETIME SECOND

/* Beyond this many, a peer's oldest addresses are forgotten once they have had that time. */
#define ALIASES_KEPT 8

/* An address and the peer that owns it. */
struct alias {
	struct address address;
	struct peer *peer;
	usec_t learned_at;
	bool is_translated; /* a dial to it reaches the peer under another address, as through NAT
			     */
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

static bool can_verify(const struct alias *alias)
{
	return alias->address.kind == ADDRESS_IP && !alias->is_translated &&
	       alias->peer->contact.features & PEER_FEATURE_VERIFIES_ADDRESSES;
}

static struct alias *alias_of(const struct peer *peer, const struct address *address)
{
	struct alias *alias = table_find(peer->engine->aliases, by_address, address);

	return alias && alias->peer == peer ? alias : NULL;
}

bool engine_peer_has_address(const struct peer *peer, const struct address *address)
{
	return alias_of(peer, address) != NULL;
}

bool peer_can_verify(const struct peer *peer, const struct address *address)
{
	const struct alias *alias = alias_of(peer, address);

	/* A request may outlast its address's place among the peer's. */
	return alias ? can_verify(alias) : peer->contact.features & PEER_FEATURE_VERIFIES_ADDRESSES;
}

bool peer_has_several_addresses(const struct peer *peer)
{
	return peer->aliases && peer->aliases->next;
}

/* The IP address of the peer's port in a connection, if it is nobody's yet; else none. */
static struct address unused_port_address(const struct conn *conn)
{
	const struct peer *peer = conn->link->peer;
	const struct address far =
		conn_far_address(conn, peer->contact.epoch ? peer->id.port : conn->host.port);

	if (!hs_is_live(conn->hs.state) || address_equal(&far, &peer->address) ||
	    table_find(peer->engine->aliases, by_address, &far))
		return (struct address){ 0 };
	return far;
}

/* Claims on one unidentified peer may name several hosts, so more than one address is tried. */
static void greet_at_ports(struct peer *peer)
{
	struct address greeted[ALIASES_KEPT];
	const struct conn *conn;
	size_t count = 0;

	DL_FOREACH(peer->conns, conn) {
		const struct address far = unused_port_address(conn);
		size_t i = 0;

		while (i < count && !address_equal(&greeted[i], &far))
			i++;
		if (!far.kind || i < count || count == ALIASES_KEPT)
			continue;
		greeted[count++] = far;
		peer->engine->ops->greet(peer, &far);
	}
}

void peer_greet_elsewhere(struct peer *peer)
{
	const struct engine_ops *ops = peer->engine->ops;
	const struct alias *alias;

	DL_FOREACH(peer->aliases, alias)
		if (alias->address.kind == ADDRESS_IP &&
		    !address_equal(&alias->address, &peer->address))
			ops->greet(peer, &alias->address);
	if (contact_is_quiet(&peer->contact) && peer->address.kind == ADDRESS_IP)
		greet_at_ports(peer);
}

static bool alias_is_old(const struct alias *alias, usec_t now)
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
		if (count > ALIASES_KEPT && alias_is_old(alias, now)) {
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
	if (alias->address.kind != ADDRESS_IP || can_verify(alias) ||
	    !alias_is_old(alias, engine_now(engine)))
		return alias->peer;
	return NULL;
}

struct peer *engine_peer_at(struct engine *engine, const struct address *address,
			    struct fault *fault)
{
	struct peer *peer = engine_address_owner(engine, address);

	if (peer)
		return peer;
	alias_forget(engine, address);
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

/* Deals with those claimed connections of @holder that named a host other than @peer. */
static void verify_claims(struct peer *holder, const struct peer *peer)
{
	struct conn *conn, *next;

	DL_FOREACH_SAFE(holder->conns, conn, next)
		if (conn->hs.was_ready && !host_id_equal(&conn->host, &peer->id))
			claim_look_elsewhere(conn, peer);
}

/* The unidentified peer at @address has turned out to be one that we know. */
static void peer_merge(struct peer *unidentified, struct peer *peer, const struct address *address)
{
	/* A claim that is sought at that address must find the known peer there, and go on. */
	peer_drop_aliases(unidentified);
	alias_learn(peer, address);
	verify_claims(unidentified, peer);
	while (unidentified->conns)
		conn_move(unidentified->conns, &peer->links[unidentified->conns->link->kind]);
	peer_free(unidentified, PEER_CAUSE_MERGED);
}

/* The IP address that the peer was met at last, else that of a port in use, else none. */
static struct address other_address(const struct peer *peer)
{
	const struct alias *alias, *latest = NULL;
	struct address far = { 0 };

	DL_FOREACH(peer->aliases, alias)
		if (alias->address.kind == ADDRESS_IP &&
		    (!latest || alias->learned_at >= latest->learned_at))
			latest = alias;
	if (latest)
		return latest->address;
	for (const struct conn *conn = peer->conns; conn && !far.kind; conn = conn->next)
		far = unused_port_address(conn);
	return far;
}

/* Takes an address from a peer, which is then greeted at another if it has any left. */
static void lose_address(struct peer *peer, const struct address *address)
{
	struct alias *alias = alias_of(peer, address);
	const bool was_first = address_equal(&peer->address, address);
	struct address other;

	if (alias)
		alias_free(alias);
	if (!was_first)
		return;
	other = other_address(peer);
	if (other.kind && alias_learn(peer, &other)) {
		peer->address = other;
	} else {
		peer->has_no_address = true;
	}
	contact_reset_backoff(&peer->contact);
	peer_schedule(peer);
}

void conn_redirect(struct conn *conn)
{
	const struct address called = conn_called(conn);
	struct peer *old = conn->link->peer, *peer;
	struct fault fault;

	lose_address(old, &called);
	peer = engine_peer_at(old->engine, &called, &fault);
	if (peer)
		conn_ask_other_host(conn, peer);
	else
		conn_abandon(conn, fault.reason, fault.text);
}

void peer_redirect_stranded(struct peer *peer)
{
	struct conn *conn, *next;

	DL_FOREACH_SAFE(peer->conns, conn, next) {
		const struct address called = conn_called(conn);

		if (conn->hs.state == HS_REQUESTING && called.kind == ADDRESS_IP &&
		    !alias_of(peer, &called) &&
		    (peer->has_no_address || !address_equal(&called, &peer->address)))
			conn_redirect(conn);
	}
}

/* The requests that a rebooted host takes over may name any of the IP addresses that it had. */
static void inherit_addresses(struct peer *peer, struct peer *old)
{
	struct alias *alias, *next;

	DL_FOREACH_SAFE(old->aliases, alias, next) {
		if (alias->address.kind != ADDRESS_IP)
			continue;
		DL_DELETE(old->aliases, alias);
		DL_APPEND(peer->aliases, alias);
		alias->peer = peer;
	}
}

/*
 * @peer has answered at an address of @old. With the same name and hardware, it is that host after
 * a reboot. Otherwise only the address has moved, which says nothing about @old's life. Either way,
 * unanswered requests go to whoever has their address now.
 *
 * A daemon ends the connections whose GID it has lost. One that has said goodbye cannot, and is
 * waited for without limit, so they are ended here.
 */
static void peer_yield_address(struct peer *old, struct peer *peer, const struct address *address)
{
	/* A name alone is weak evidence, so it counts only where @old was met last. */
	const bool has_rebooted =
		!strcmp(old->name, peer->name) && peer_may_be_machine(peer, old->hardware) &&
		((old->hardware && peer->hardware) || address_equal(&old->address, address));
	struct conn *conn, *next;

	DL_FOREACH_SAFE(old->conns, conn, next) {
		const struct address called = conn_called(conn);
		const struct address far = conn_far_address(conn, address->port);

		if (conn->hs.state == HS_REQUESTING &&
		    (has_rebooted || address_equal(&called, address)))
			conn_ask_other_host(conn, peer);
		else if (!has_rebooted && old->contact.stopping && address_equal(&far, address))
			engine_close(conn, QPLINK_REASON_NO_PATH,
				     "another host now has the address of the peer's port",
				     NO_BYTES);
	}
	if (has_rebooted) {
		inherit_addresses(peer, old);
		peer_retire(old, PEER_CAUSE_REBOOTED);
	} else {
		lose_address(old, address);
	}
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
	/* Since this peer was made, we may have lost the same host under another of its addresses.
	 */
	peer->generation = engine->self.generation;
	if (!table_add(engine->by_id, by_id, id, peer)) {
		fault_no_memory(fault);
		return NULL;
	}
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
			peer_yield_address(other, peer, from);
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

bool peer_has_successor(const struct peer *peer)
{
	const struct peer *other;

	DL_FOREACH(peer->engine->peers, other)
		if (peer->hardware && other->hardware == peer->hardware &&
		    other->daemon_heard_at > peer->daemon_heard_at &&
		    !strcmp(other->name, peer->name) && !share_a_kernel(&other->id, &peer->id))
			return true;
	return false;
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
	struct alias *alias;

	if (address_owner && address_owner != peer) {
		if (!address_owner->contact.epoch) {
			peer_merge(address_owner, peer, from);
		} else if (hello->is_answer) {
			peer_yield_address(address_owner, peer, from);
		} else {
			/* Several hosts may call from one address, so ask who answers there. */
			peer->engine->ops->greet(address_owner, from);
		}
	}
	/* An IP address also tells a stopped daemon from a dead host, so it is the better one. */
	if (from->kind == ADDRESS_IP || peer->address.kind != ADDRESS_IP || peer->has_no_address)
		peer->address = *from;
	peer->has_no_address = false;
	alias_learn(peer, from);
	alias = alias_of(peer, from);
	if (alias && hello->is_answer)
		alias->is_translated = memcmp(hello->called.bytes, from->bytes, GID_SIZE) != 0;
}

struct peer *engine_hello(struct engine *engine, const struct address *from,
			  const struct hello *hello, struct fault *fault)
{
	const uint8_t version = contact_agree(&engine->self, hello, fault);
	const struct alias *alias = table_find(engine->aliases, by_address, from);
	struct peer *address_owner = alias ? alias->peer : NULL;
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
	peer->hardware = hello->hardware;
	peer_heard(peer);
	if (news == HELLO_FIRST)
		verify_claims(peer, peer);
	if (news == HELLO_FIRST || news == HELLO_RESTARTED)
		paths_meet_daemon(peer);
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
