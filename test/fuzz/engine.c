// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fuzzes the engine. The input is a script of application calls, messages, greetings and time.
 * Unlike the simulation's, its peers follow no protocol: they say whatever the codec can carry.
 * Names come from small sets, so that they often meet.
 */
#include "proto/codec/native.h"
#include "test/fuzz/host.h"

#define CLAIMS_MAX 8

/* What a peer of a later release might send. */
#define LATER_FEATURE (UINT32_C(1) << 20)
#define LATER_QP_KIND 99

/* With this bit, the next action comes in the same pass of the daemon's loop. */
#define SAME_PASS 0x80

static struct wire script;

/* 0 once the script has run out. */
static uint8_t pick(unsigned int choices)
{
	uint8_t byte = 0;

	wire_u8(&script, &byte);
	return (uint8_t)(byte % choices);
}

static usec_t pick_duration(void)
{
	static const usec_t units[] = { 1, MILLISECOND, 50 * MILLISECOND, SECOND };
	const uint8_t choice = pick(256);

	return units[choice % COUNT(units)] * (choice / COUNT(units));
}

static struct address pick_address(void)
{
	const uint8_t choice = pick(4);

	return (struct address){ .kind = choice < 3 ? ADDRESS_IP : ADDRESS_GID,
				 .bytes = { choice } };
}

static struct host_id pick_host(void)
{
	return (struct host_id){ .boot = { pick(4) } };
}

/* None, one from before our first epoch, or one that this epoch has made or is about to. */
static struct conn_id pick_id(void)
{
	const uint8_t choice = pick(8);

	return (struct conn_id){ .serial = choice < 5 ? choice :
							host.engine.next_serial + 6 - choice };
}

static struct fault pick_fault(void)
{
	return (struct fault){ .reason = 1 + pick(REASON_COUNT - 1), .text = "a cause" };
}

static struct conn *pick_conn(void)
{
	struct conn *conn = host.engine.by_local;

	for (uint8_t skip = pick(HASH_CNT(by_local, conn) ?: 1); skip; skip--)
		conn = conn->by_local.next;
	return conn;
}

/* A foreign peer has one link, which is always up. */
static struct peer_link *pick_link(void)
{
	struct peer *peer = host.engine.peers;
	const enum link_kind kind = pick(LINK_KINDS);

	for (uint8_t skip = pick(host.engine.peer_count ?: 1); skip; skip--)
		peer = peer->next;
	if (!peer)
		return NULL;
	return &peer->links[peer->foreign && !peer->links[kind].up ? !kind : kind];
}

static void connect_on(struct peer_link *link)
{
	const uint8_t variant = pick(256);
	struct connect_request request = { .service = "service", .called = &link->peer->address };
	struct fault fault;
	struct conn *conn;

	request.proposal = host_proposal(variant);
	request.features = variant >= 0xc0 && !link->peer->foreign ? LATER_FEATURE : 0;
	request.features |= variant & 1 && !link->peer->foreign ? PEER_FEATURE_OFFER : 0;
	request.timeout = pick_duration();
	conn = engine_connect(link, &request, &fault);
	if (conn)
		host_adopt(conn);
	if (conn && variant & 0x20)
		engine_await_path(conn);
}

static void act_connect(void)
{
	const struct address address = pick_address();
	struct fault fault;
	struct peer *peer = engine_peer_at(&host.engine, &address, &fault);

	if (peer)
		connect_on(&peer->links[address_is_fabric(&address) ? LINK_DATAGRAM : pick(2)]);
}

static void act_connect_foreign(void)
{
	const struct address address = pick_address();
	struct fault fault;
	struct peer *peer = engine_peer_foreign(&host.engine, &address, &fault);
	struct peer_link *link = peer ? &peer->links[pick(LINK_KINDS)] : NULL;

	if (!link)
		return;
	engine_link_up(link);
	connect_on(link);
}

static void act_on_conn(void)
{
	struct conn *conn = pick_conn();
	const uint8_t choice = pick(256);
	const struct proposal proposal = host_proposal(choice / 4);

	if (!conn)
		return;
	if (choice % 4 == 0)
		engine_accept(conn, &proposal);
	else if (choice % 4 == 1)
		engine_moved(conn);
	else if (choice % 4 == 2)
		engine_notify(conn);
	else
		host_close(conn, 1 + choice / 4 % (REASON_COUNT - 1));
}

static void submit(const struct claim *claim)
{
	struct fault fault;
	struct conn *conn = engine_claim(&host.engine, claim, &fault);

	if (!conn) {
		assert(fault.reason != QPLINK_REASON_NONE);
		return;
	}
	assert(conn->hs.state == HS_READY && !conn->hs.unclaimed);
	if (!conn->user)
		host_adopt(conn)->ready = true;
}

/* Anything that record_read() lets through. */
static void act_claim(void)
{
	struct claim claim = { 0 };

	claim.local = pick_id();
	claim.remote = pick_id();
	claim.host = pick_host();
	claim.address = pick_address();
	claim.hardware = pick(3);
	claim.far_port = (struct port_address){ .gid = { pick(4) }, .fabric = FABRIC_ROCE_V2 };
	claim.link = pick(LINK_KINDS);
	if (claim.local.serial && claim.remote.serial)
		submit(&claim);
}

static void act_restart(void)
{
	struct claim claims[CLAIMS_MAX];
	size_t count = 0;

	for (struct conn *conn = host.engine.by_local; conn; conn = conn->by_local.next)
		if (conn->hs.state == HS_READY && !conn->link->peer->foreign && count < CLAIMS_MAX)
			engine_make_claim(conn, &claims[count++]);
	engine_goodbye(&host.engine);
	host_restart();
	for (size_t i = 0; i < count; i++)
		submit(&claims[i]);
}

static void act_hello(void)
{
	const struct address from = pick_address();
	const uint8_t choice = pick(256);
	struct hello hello = {
		.version_min = choice == UINT8_MAX ? 2 : 1,
		.version_max = 2,
		.is_answer = choice & 1,
		.generation = choice >> 3 & 1,
		.started = choice >> 4 & 1,
	};
	struct fault fault;
	struct peer *peer;

	hello.id = pick_host();
	hello.epoch = 1 + hello.id.boot[0] + (choice >> 5);
	hello.features = hello.epoch % 2 ? LATER_FEATURE : 0;
	hello.features |= hello.epoch % 3 ? NATIVE_FEATURES : 0;
	hello.hardware = pick(3);
	hello.called = pick_address();
	peer = engine_hello(&host.engine, &from, &hello, &fault);
	if (!peer)
		return;
	assert(peer->contact.epoch == hello.epoch &&
	       peer == engine_peer_by_id(&host.engine, &hello.id));
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++)
		if (!(choice & 2 << kind))
			engine_link_up(&peer->links[kind]);
}

/* Hands the message over if a transport could have. */
static void deliver(struct peer_link *link, struct msg *msg)
{
	static const enum msg_op ops[] = { MSG_REQ,	 MSG_REP,   MSG_RTU,	   MSG_REJ,
					   MSG_DREQ,	 MSG_DREP,  MSG_WAIT,	   MSG_SYNC,
					   MSG_PING,	 MSG_PONG,  MSG_SYNCED,	   MSG_GOODBYE,
					   MSG_NOT_HERE, MSG_OFFER, MSG_LISTENING, MSG_CONTROL };
	static const uint8_t kinds[] = { QP_RC, QP_UC,	     LATER_QP_KIND,
					 QP_UD, QP_XRC_SEND, QP_XRC_RECV };
	const struct peer *peer = link->peer;
	const uint8_t choice = pick(256);
	uint8_t frame[NATIVE_FRAME_MAX];
	struct wire wire = wire_writer(frame, sizeof(frame));
	struct hello hello;

	msg->op = ops[pick(COUNT(ops))];
	msg->generation = choice & 3;
	msg->verify_called = choice & 8;
	msg->reason = choice / 4 + 1;
	msg->features = choice & 4 ? LATER_FEATURE : 0;
	msg->features |= choice & 8 && !peer->foreign ? PEER_FEATURE_OFFER : 0;
	msg->features |=
		choice & 16 && !peer->foreign ? PEER_FEATURE_WAITS | PEER_FEATURE_CONTROL : 0;
	msg->label.key = choice & 32;
	msg->timeout_ms = choice == UINT8_MAX ? UINT32_MAX : choice * 20U;
	msg->offer =
		(struct offer){ .port.mtu = MTU_256 + choice % MTU_4096,
				.qp_kind = choice % 64 < COUNT(kinds) ? kinds[choice % 64] : QP_RC,
				.rd_in = choice / 8,
				.rd_out = choice };
	if (peer->foreign ? msg->op < MSG_REQ || msg->op > MSG_DREP : !peer->contact.epoch)
		return;
	if ((link->kind == LINK_STREAM && !link->up) || !native_encode(&wire, msg))
		return;
	wire = wire_reader(frame, wire.at);
	assert(native_decode(&wire, msg, &hello));
	engine_receive(link, msg);
}

static void act_any_message(void)
{
	struct peer_link *link = pick_link();
	struct msg msg = { 0 };

	msg.src = pick_id();
	msg.dst = pick_id();
	if (link)
		deliver(link, &msg);
}

static void act_message_about_conn(void)
{
	const struct conn *conn = pick_conn();
	struct msg msg = { 0 };
	struct peer_link *link;

	if (!conn)
		return;
	link = pick(4) ? conn->link : pick_link();
	msg.src = conn->remote.serial ? conn->remote : pick_id();
	msg.dst = conn->local;
	deliver(link, &msg);
}

static void act_on_link(void)
{
	struct peer_link *link = pick_link();
	const uint8_t choice = pick(5);
	const struct address address = pick_address();
	const struct fault fault = pick_fault();

	if (!link || link->peer->foreign)
		return;
	if (choice == 0 && link->peer->contact.epoch)
		engine_link_up(link);
	else if (choice == 1)
		engine_link_down(link);
	else if (choice == 2)
		engine_link_failed(link, &fault);
	else if (choice == 3)
		engine_greeting_failed(link->peer, &address, &fault);
	else
		engine_peer_alive(link->peer, pick_duration());
}

static void act_on_paths(void)
{
	const struct announced_port ports[] = { { { .gid = { 0 } }, 1 }, { { .gid = { 1 } }, 1 } };
	const struct peer_link *link = pick_link();
	const uint8_t choice = pick(256);
	const struct path_ends ends = host_path_ends(choice & 1, choice >> 1 & 1);
	const struct msg check = { .op = MSG_CHECK,
				   .check = { ends.remote, ends.local, choice & 4, choice & 8 } };

	if (!link || !link->peer->contact.epoch)
		return;
	if (choice < 0xa0) {
		engine_receive_check(link->peer, ends.local_port, 1, &check);
	} else if (choice < 0xe0) {
		engine_set_ports(link->peer, ports, choice % 3, choice & 4);
	} else {
		host.standing = choice % PATH_PEER_PORT_DOWN;
		engine_review_paths(link->peer);
	}
}

static void act_wait(void)
{
	host_wait(pick_duration());
}

/* The daemon is held up, so that timers are overdue when the next thing happens. */
static void act_stall(void)
{
	host.now += pick_duration();
}

static void act_change_reflexes(void)
{
	host.reflexes = pick(256);
}

static void act_run_out_of_memory(void)
{
	host.memory_fails_in = 1 + pick(8);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const actions[])(void) = {
		act_connect,	     act_connect_foreign,
		act_on_conn,	     act_claim,
		act_restart,	     act_hello,
		act_any_message,     act_message_about_conn,
		act_on_link,	     act_wait,
		act_change_reflexes, act_run_out_of_memory,
		act_stall,	     act_on_paths,
	};

	script = wire_reader(data, size);
	host_start();
	while (wire_left(&script)) {
		const uint8_t choice = pick(256);

		actions[(choice & ~SAME_PASS) % COUNT(actions)]();
		if (!(choice & SAME_PASS))
			host_run();
	}
	host_finish();
	return 0;
}
