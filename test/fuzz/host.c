// SPDX-License-Identifier: BSD-2-Clause
/* The engine's surroundings, and the rules for what it may tell them. */
#include "test/fuzz/host.h"

#include "proto/engine/datagram.h"
#include "test/sim/timing.h"

/* Far more than the longest input gives cause for. */
#define CLOCK_READS_MAX 1000000
#define WAKE_UPS_MAX 100000

#define SERIALS_PER_EPOCH 0x1000

struct host host;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size), *__wrap_calloc(size_t count, size_t size);

static bool memory_fails(void)
{
	return host.memory_fails_in && !--host.memory_fails_in;
}

void *__wrap_malloc(size_t size)
{
	return memory_fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return memory_fails() ? NULL : __real_calloc(count, size);
}

struct end *host_adopt(struct conn *conn)
{
	struct end *end = __real_calloc(1, sizeof(*end));

	assert(!conn->user);
	end->conn = conn;
	conn->user = end;
	host.open_ends++;
	return end;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* The engine drops the user after the ending, so this fails for any call that follows it. */
static struct end *end_of(const struct conn *conn)
{
	struct end *end = conn->user;

	assert(end && end->conn == conn);
	return end;
}

static void release(const struct conn *conn)
{
	free(end_of(conn));
	host.open_ends--;
}

struct proposal host_proposal(uint8_t variant)
{
	static const struct qp_options defaults = { .rd_in = 16, .rd_out = 16, .mtu = 4096 };
	static const uint8_t data[QPLINK_DATA_MAX_UD];
	struct proposal proposal = {
		.end.terms.path = { .address = { .fabric = FABRIC_ROCE_V2, .mtu = MTU_1024 },
				    .max_rd_in = 128,
				    .max_rd_out = 128 },
		.end.terms.defaults = defaults,
		.end.qpn = 1,
		.end.qp_kind = QP_RC,
		.is_slow_to_move = true,
		.data = { data, variant & 1 ? sizeof(data) : 0 },
	};

	qp_options_init(&proposal.end.options);
	if (variant & 2)
		proposal.end.options.min_rd_out = 4;
	if (variant & 4)
		proposal.end.options.rd_out = variant >> 3;
	return proposal;
}

void host_close(struct conn *conn, enum qplink_reason reason)
{
	const bool is_reject = reason == QPLINK_REASON_REJECTED;

	engine_close(conn, reason, reason == QPLINK_REASON_QP_FAILED ? "it failed" : NULL,
		     host_proposal(is_reject).data);
	assert(!hs_is_live(conn->hs.state));
}

static usec_t on_now(struct engine *engine)
{
	assert(++host.clock_reads < CLOCK_READS_MAX);
	return host.now;
}

/* A message that the codec refused would be lost without a word. */
static void on_send(struct peer_link *link, const struct msg *msg)
{
	struct datagram datagram;

	datagram.size = 0;
	assert(link->up && datagram_add(&datagram, msg));
	assert(msg->op != MSG_REQ ||
	       !(msg->features & ~(link->peer->contact.features | PEER_FEATURES_OPTIONAL)));
}

static void on_greet(struct peer *peer, const struct address *address)
{
	assert(!peer->foreign && address->kind);
}

static bool on_has_address(struct engine *engine, const uint8_t ip[GID_SIZE])
{
	return !(host.reflexes & TURN_AWAY);
}

struct path_ends host_path_ends(uint8_t local, uint8_t remote)
{
	return (struct path_ends){ local, { .gid = { local } }, { .gid = { remote } } };
}

static enum path_standing on_path_standing(const struct peer_path *path,
					   const struct announced_port *port)
{
	return host.standing;
}

static void on_send_check(const struct peer_path *path, const struct msg *msg)
{
	struct datagram datagram = { 0 };

	assert(path->service_qpn && path->peer->contact.epoch && datagram_add(&datagram, msg));
}

static void on_path_changed(struct peer_path *path, enum qplink_path_state before)
{
	struct conn *conn;

	DL_FOREACH(path->peer->conns, conn)
		if (conn->path == path && host.reflexes & FAIL_TO_MOVE)
			host_close(conn, QPLINK_REASON_NO_PATH);
}

static void on_choose_path(struct conn *conn)
{
	const struct path_candidate candidates[] = { { host_path_ends(0, 0), 2 },
						     { host_path_ends(1, 0), 1 },
						     { host_path_ends(1, 1), 1 } };
	const struct path_choice choice =
		engine_choose_path(conn->link->peer, candidates, COUNT(candidates), SECOND);

	assert(conn->awaits_path && end_of(conn) && choice.index < COUNT(candidates));
	if (choice.verdict == CHOICE_MADE)
		engine_use_path(conn, &candidates[choice.index].ends);
	else if (choice.verdict == CHOICE_NONE)
		host_close(conn, QPLINK_REASON_NO_PATH);
}

static void on_hang_up(struct peer *peer)
{
	assert(!peer->links[LINK_STREAM].up && !peer->links[LINK_STREAM].users);
}

static void on_peer_freed(struct peer *peer)
{
	for (enum hs_state state = HS_IDLE; state <= HS_READY; state++)
		assert(host.stopping || !peer->states[state]);
}

static void on_conn_freed(struct conn *conn)
{
	if (host.stopping && conn->user)
		release(conn);
	else
		assert(!conn->user);
}

static int on_admit(struct peer_link *link, const struct msg *req, uint32_t *uid,
		    struct fault *fault)
{
	*uid = 0;
	return host.reflexes & TURN_AWAY ? fault_set(fault, QPLINK_REASON_BUSY, "busy") : 0;
}

static void on_request(struct conn *conn, const struct msg *req)
{
	const struct proposal proposal = host_proposal(0);

	assert(qp_type_find(req->offer.qp_kind));
	host_adopt(conn);
	if (host.reflexes & ACCEPT_AT_ONCE)
		engine_accept(conn, &proposal);
	if (host.reflexes & REJECT_AT_ONCE)
		host_close(conn, QPLINK_REASON_REJECTED);
}

static void on_orphan(struct conn *conn)
{
	host_adopt(conn)->ready = true;
	if (host.reflexes & CLOSE_ORPHANS)
		host_close(conn, QPLINK_REASON_PEER_DIED);
}

static void on_move_qp(struct conn *conn, struct bytes data)
{
	struct end *end = end_of(conn);
	const struct qp_plan *plan = &conn->plan;

	assert(!end->moved && !end->ready);
	assert(plan->rd_out <= conn->peer_offer.rd_in);
	assert(plan->mtu >= MTU_256 && plan->mtu <= MIN(conn->peer_offer.port.mtu, MTU_1024));
	end->moved = true;
	if (host.reflexes & FAIL_TO_MOVE)
		host_close(conn, QPLINK_REASON_QP_FAILED);
	else if (host.reflexes & MOVE_AT_ONCE)
		engine_moved(conn);
}

static void on_ready(struct conn *conn)
{
	struct end *end = end_of(conn);

	assert(end->moved && !end->ready && conn->remote.serial);
	end->ready = true;
	if (host.reflexes & CLOSE_WHEN_READY)
		host_close(conn, QPLINK_REASON_CLOSED);
}

static void on_ended(struct conn *conn, const struct ending *ending)
{
	assert(ending->reason != QPLINK_REASON_NONE && hs_is_live(ending->stage));
	assert(!ending->by_peer || ending->reason == reason_for_peer(ending->reason));
	assert(end_of(conn)->ready == (ending->stage == HS_READY));
	release(conn);
	if (host.reflexes & CLOSE_WHEN_ENDED)
		host_close(conn, QPLINK_REASON_CLOSED);
}

/* Small limits and short memories, so that a short input reaches them. */
static void start_engine(uint64_t epoch)
{
	static const struct engine_ops ops = {
		.now = on_now,
		.send = on_send,
		.greet = on_greet,
		.has_address = on_has_address,
		.path_standing = on_path_standing,
		.send_check = on_send_check,
		.path_changed = on_path_changed,
		.choose_path = on_choose_path,
		.hang_up = on_hang_up,
		.peer_freed = on_peer_freed,
		.conn_freed = on_conn_freed,
		.admit = on_admit,
		.request = on_request,
		.orphan = on_orphan,
		.move_qp = on_move_qp,
		.ready = on_ready,
		.ended = on_ended,
	};
	struct engine_config config = {
		.timing = timing, .window = 700, .max_peers = 5, .max_remembered = 3
	};

	config.timing.linger = 15 * SECOND;
	config.timing.forget = 100 * SECOND;
	engine_init(&host.engine, &ops, &config, &(struct hello){ .epoch = epoch },
		    epoch * SERIALS_PER_EPOCH);
}

void host_start(void)
{
	host = (struct host){ .now = SECOND };
	start_engine(1);
}

usec_t host_run(void)
{
	usec_t next;

	host.clock_reads = 0;
	next = engine_run(&host.engine);
	assert(next > host.now);
	check_books(&host.engine);
	return next;
}

void host_wait(usec_t duration)
{
	const usec_t until = host.now + duration;
	uint32_t wake_ups = 0;

	for (usec_t next = host_run(); next <= until; next = host_run()) {
		assert(++wake_ups < WAKE_UPS_MAX);
		host.now = next;
	}
	host.now = until;
}

void host_restart(void)
{
	host.stopping = true;
	engine_destroy(&host.engine);
	host.stopping = false;
	assert(!host.open_ends);
	start_engine(host.engine.self.epoch + 1);
}

void host_finish(void)
{
	const struct engine *engine = &host.engine;
	const struct timing *times = &engine->config.timing;

	host.memory_fails_in = 0;
	for (struct conn *conn = engine->by_local; conn; conn = conn->by_local.next)
		host_close(conn, QPLINK_REASON_CLOSED);
	assert(!host.open_ends);
	/* A caller's deadline, which a time-wait may follow, has 32 bits of milliseconds. */
	host_wait(UINT32_MAX * MILLISECOND + 2 * times->linger + times->forget);
	assert(!engine->peers && !engine->by_local && !engine->by_id && !engine->by_epoch);
	assert(!engine->aliases && !engine->conn_timers.root && !engine->peer_timers.root);
}
