// SPDX-License-Identifier: BSD-2-Clause
/*
 * The engine facing one scripted peer, which may be older, newer or faulty. Every message passes
 * through the codec, as it would on a transport.
 */
#include "proto/codec/native.h"
#include "proto/engine/engine.h"
#include "test/unit/proto_test.h"

#define FEATURE (UINT32_C(1) << 20) /* of a later release */
#define LATER_QP_KIND 99

static const struct address address = { .kind = ADDRESS_IP, .bytes = { 1 } };
static struct conn_id their_id = { .serial = 7 };
static const struct port_address port = { .fabric = FABRIC_INFINIBAND, .mtu = MTU_1024 };

static struct engine engine;
static usec_t clock_now;

/* What the engine has told its user. */
static struct {
	struct msg last_sent; /* without its bytes */
	unsigned int sent[MSG_SYNCED + 1];
	struct conn *request;
	enum qplink_reason reason;
	char cause[MSG_TEXT_MAX + 1];
	char conn_trace[256], peer_trace[512];
} seen;

static usec_t on_now(struct engine *unused)
{
	return clock_now;
}

static void on_send(struct peer_link *link, const struct msg *msg)
{
	seen.last_sent = *msg;
	seen.sent[msg->op]++;
}

static void ignore_greeting(struct peer *peer, const struct address *at)
{
}

static void ignore_peer(struct peer *peer)
{
}

static void ignore_conn(struct conn *conn)
{
}

static int on_admit(struct peer_link *link, const struct msg *req, uint32_t *uid,
		    struct fault *fault)
{
	return 0;
}

static void on_request(struct conn *conn, const struct msg *req)
{
	seen.request = conn;
}

static void on_move_qp(struct conn *conn, struct bytes data)
{
	engine_moved(conn);
}

static void on_ended(struct conn *conn, const struct ending *ending)
{
	seen.reason = ending->reason;
	if (ending->text.size)
		memcpy(seen.cause, ending->text.data, ending->text.size);
}

static void trace(char *text, size_t size, const char *before, const char *cause, const char *after)
{
	const size_t used = strlen(text);

	snprintf(text + used, size - used, "%s -%s-> %s; ", before, cause, after);
}

static void on_state_changed(struct conn *conn, enum hs_state before, const struct hs_input *cause)
{
	trace(seen.conn_trace, sizeof(seen.conn_trace), hs_state_name(before), hs_input_name(cause),
	      hs_state_name(conn->hs.state));
}

static void on_peer_state_changed(struct peer *peer, enum peer_state before, enum peer_cause cause)
{
	trace(seen.peer_trace, sizeof(seen.peer_trace), peer_state_name(before),
	      peer_cause_name(cause), peer_state_name(peer->state));
}

static void start_afresh(void)
{
	static const struct engine_ops ops = {
		.now = on_now,
		.send = on_send,
		.greet = ignore_greeting,
		.hang_up = ignore_peer,
		.peer_freed = ignore_peer,
		.admit = on_admit,
		.request = on_request,
		.move_qp = on_move_qp,
		.state_changed = on_state_changed,
		.peer_state_changed = on_peer_state_changed,
		.ready = ignore_conn,
		.ended = on_ended,
	};
	const struct engine_config config = {
		.timing = timing, .window = 1024, .max_peers = 1, .max_remembered = 1
	};

	engine_destroy(&engine);
	engine_init(&engine, &ops, &config, &(struct hello){ .epoch = 9 }, 100);
	memset(&seen, 0, sizeof(seen));
	clock_now = SECOND;
}

static struct peer_link *link_of_kind(enum link_kind kind)
{
	struct fault fault;

	return &engine_peer_at(&engine, &address, &fault)->links[kind];
}

static void hear_hello(uint64_t epoch, uint32_t features)
{
	const struct hello hello = { 1, 1, .epoch = epoch, .started = epoch, .features = features };
	struct fault fault;

	assert_non_null(engine_hello(&engine, &address, &hello, &fault));
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++)
		engine_link_up(link_of_kind(kind));
	engine_run(&engine);
}

static void hear(struct msg msg)
{
	uint8_t frame[NATIVE_FRAME_MAX];
	struct wire wire = wire_writer(frame, sizeof(frame));
	struct hello unused;

	msg.src = their_id;
	assert_true(native_encode(&wire, &msg));
	wire = wire_reader(frame, wire.at);
	assert_true(native_decode(&wire, &msg, &unused));
	engine_receive(link_of_kind(LINK_STREAM), &msg);
	engine_run(&engine);
}

static struct msg request(uint8_t qp_kind, uint32_t features)
{
	return (struct msg){ .op = MSG_REQ,
			     .offer = { port, .qp_kind = qp_kind },
			     .features = features,
			     .timeout_ms = 1000 };
}

static struct msg reply(const struct conn *conn, uint8_t qp_kind, uint32_t features)
{
	return (struct msg){ .op = MSG_REP,
			     .dst = conn->local,
			     .offer = { port, .qp_kind = qp_kind },
			     .features = features };
}

static struct proposal proposal(void)
{
	return (struct proposal){ .end = { .terms.path.address = port, .qp_kind = QP_RC } };
}

static struct conn *connect_on(enum link_kind kind, uint32_t features)
{
	const struct connect_request call = {
		.proposal = proposal(),
		.service = "service",
		.called = &address,
		.timeout = 5 * SECOND,
		.features = features,
	};
	struct fault fault;
	struct conn *conn = engine_connect(link_of_kind(kind), &call, &fault);

	engine_run(&engine);
	return conn;
}

static void pass_time(usec_t duration)
{
	const usec_t until = clock_now + duration;

	for (usec_t next = engine_run(&engine); next <= until; next = engine_run(&engine))
		clock_now = next;
	clock_now = until;
}

static void a_request_waits_for_the_first_hello_to_learn_the_features(void **state)
{
	struct claim claim;
	struct conn *conn;

	start_afresh();
	conn = connect_on(LINK_STREAM, FEATURE);
	hear_hello(1, FEATURE);
	assert_int_equal(seen.last_sent.op, MSG_REQ);
	assert_int_equal(seen.last_sent.features, FEATURE);
	hear(reply(conn, QP_RC, FEATURE));
	assert_int_equal(conn->hs.state, HS_READY);

	engine_make_claim(conn, &claim);
	start_afresh();
	assert_int_equal(engine_claim(&engine, &claim, &(struct fault){ 0 })->features, FEATURE);
}

static void a_request_never_leaves_for_a_peer_without_its_features(void **state)
{
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++) {
		start_afresh();
		connect_on(kind, FEATURE);
		connect_on(kind, 0);
		hear_hello(1, ~FEATURE);
		assert_int_equal(seen.reason, QPLINK_REASON_VERSION_MISMATCH);
		assert_int_equal(seen.sent[MSG_REQ], 1);
		assert_int_equal(seen.last_sent.features, 0);
	}
}

static void a_request_is_not_repeated_to_an_older_daemon_after_a_restart(void **state)
{
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++) {
		start_afresh();
		hear_hello(1, FEATURE);
		connect_on(kind, FEATURE);
		hear_hello(2, 0);
		pass_time(SECOND);
		assert_int_equal(seen.reason, QPLINK_REASON_VERSION_MISMATCH);
		assert_int_equal(seen.sent[MSG_REQ], 1);
	}
}

static void a_feature_counts_only_when_the_reply_repeats_it(void **state)
{
	start_afresh();
	hear_hello(1, FEATURE);
	hear(reply(connect_on(LINK_STREAM, FEATURE), QP_RC, 0));
	assert_int_equal(seen.reason, QPLINK_REASON_VERSION_MISMATCH);
	assert_int_equal(seen.last_sent.op, MSG_REJ);
}

static void a_reply_repeats_only_the_features_that_this_daemon_has(void **state)
{
	const struct proposal ours = proposal();

	start_afresh();
	engine.self.features |= FEATURE | FEATURE << 1;
	hear_hello(1, UINT32_MAX);
	hear(request(QP_RC, FEATURE | FEATURE << 2));
	engine_accept(seen.request, &ours);
	engine_run(&engine);
	assert_int_equal(seen.last_sent.op, MSG_REP);
	assert_int_equal(seen.last_sent.features, FEATURE);
}

static void a_peer_cannot_give_a_reason_that_speaks_of_this_host(void **state)
{
	static const enum qplink_reason cases[][2] = {
		{ QPLINK_REASON_CLOSED, QPLINK_REASON_PEER_CLOSED },
		{ QPLINK_REASON_DEVICE_REMOVED, QPLINK_REASON_PEER_DEVICE_REMOVED },
		{ QPLINK_REASON_QP_FAILED, QPLINK_REASON_PEER_QP_FAILED },
		{ QPLINK_REASON_INVALID, QPLINK_REASON_PEER_QP_FAILED },
		{ QPLINK_REASON_NO_DEVICE, QPLINK_REASON_NO_PATH },
		{ QPLINK_REASON_NO_DAEMON, QPLINK_REASON_NO_PEER_DAEMON },
		{ QPLINK_REASON_UNKNOWN_HOST, QPLINK_REASON_PROTOCOL_ERROR },
		{ QPLINK_REASON_SERVICE_TAKEN, QPLINK_REASON_PROTOCOL_ERROR },
		{ QPLINK_REASON_PEER_DIED, QPLINK_REASON_PEER_DIED },
		{ 200, 200 },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		const enum qplink_reason given = cases[i][0], reported = cases[i][1];
		const struct claim claim = { .local = { 5 },
					     .remote = their_id,
					     .address = address };
		struct fault fault;
		struct conn *conn;

		start_afresh();
		hear_hello(1, 0);
		conn = connect_on(LINK_STREAM, 0);
		hear(reply(conn, QP_RC, 0));
		hear((struct msg){ .op = MSG_DREQ, .dst = conn->local, .reason = given });
		assert_int_equal(seen.reason, reported);

		start_afresh();
		hear_hello(1, 0);
		hear(request(QP_RC, 0));
		hear((struct msg){ .op = MSG_REJ, .reason = given });
		assert_int_equal(seen.reason, reported == QPLINK_REASON_PEER_CLOSED ?
						      QPLINK_REASON_CANCELLED :
						      reported);

		/* An end that is kept for an application's claim after a restart. */
		start_afresh();
		hear_hello(1, 0);
		hear((struct msg){ .op = MSG_DREQ, .dst = claim.local, .reason = given });
		assert_null(engine_claim(&engine, &claim, &fault));
		assert_int_equal(fault.reason, reported);
	}
}

static void a_request_for_an_unknown_qp_type_is_rejected_unseen(void **state)
{
	start_afresh();
	hear_hello(1, 0);
	hear(request(LATER_QP_KIND, 0));
	assert_null(seen.request);
	assert_int_equal(seen.last_sent.op, MSG_REJ);
	assert_int_equal(seen.last_sent.reason, QPLINK_REASON_NO_PATH);
	assert_true(engine.self.features & PEER_FEATURE_REJECTS_QP_TYPES);
}

static void a_reply_with_an_unknown_qp_type_fails_that_attempt(void **state)
{
	start_afresh();
	hear_hello(1, 0);
	hear(reply(connect_on(LINK_STREAM, 0), LATER_QP_KIND, 0));
	assert_int_equal(seen.reason, QPLINK_REASON_NO_PATH);
	assert_mentions(seen.cause, "QP type 99");
	assert_int_equal(seen.last_sent.op, MSG_REJ);
	assert_int_equal(seen.last_sent.reason, QPLINK_REASON_NO_PATH);
}

static void a_peer_that_confirms_no_refusal_is_told_busy_in_the_end(void **state)
{
	start_afresh();
	hear_hello(1, 0);
	for (uint32_t i = 0; i < REFUSALS_MAX; i++) {
		their_id.serial++;
		hear(request(QP_RC, 0));
		engine_close(seen.request, QPLINK_REASON_REJECTED, NULL, (struct bytes){ 0 });
	}
	hear((struct msg){ .op = MSG_DREP, .dst = seen.request->local });
	for (int i = 0; i < 2; i++) {
		seen.request = NULL;
		their_id.serial++;
		hear(request(QP_RC, 0));
		assert_true(i ? !seen.request : !!seen.request);
		if (seen.request)
			engine_close(seen.request, QPLINK_REASON_REJECTED, NULL,
				     (struct bytes){ 0 });
		engine_run(&engine);
	}
	assert_int_equal(seen.last_sent.reason, QPLINK_REASON_BUSY);
	assert_int_equal(engine.states[HS_CLOSING], REFUSALS_MAX);
}

static void a_lost_host_hears_of_it_at_an_address_that_was_being_called_already(void **state)
{
	static const struct address other = { .kind = ADDRESS_IP, .bytes = { 2 } };
	const struct hello hello = { 1, 1, .epoch = 1, .started = 1 };
	struct fault fault;
	struct peer *peer;

	start_afresh();
	engine.config.max_peers = 2;
	hear_hello(1, 0);
	hear(reply(connect_on(LINK_STREAM, 0), QP_RC, 0));
	pass_time(timing.peer_timeout - SECOND);
	peer = engine_peer_at(&engine, &other, &fault);
	engine_connect(&peer->links[LINK_STREAM],
		       &(struct connect_request){ .proposal = proposal(),
						  .service = "service",
						  .called = &other,
						  .timeout = 5 * SECOND },
		       &fault);
	pass_time(2 * SECOND);
	assert_int_equal(seen.reason, QPLINK_REASON_HOST_LOST);

	assert_ptr_equal(engine_hello(&engine, &other, &hello, &fault), peer);
	engine_link_up(&peer->links[LINK_STREAM]);
	engine_receive(&peer->links[LINK_STREAM], &(struct msg){ .op = MSG_PING });

	assert_int_equal(seen.last_sent.op, MSG_PONG);
	assert_int_equal(seen.last_sent.generation, 1);
}

static void each_change_of_a_connections_state_has_its_cause(void **state)
{
	struct conn *conn;

	start_afresh();
	hear_hello(1, 0);
	conn = connect_on(LINK_STREAM, 0);
	hear(reply(conn, QP_RC, 0));
	engine_close(conn, QPLINK_REASON_CLOSED, NULL, (struct bytes){ 0 });
	hear((struct msg){ .op = MSG_DREP, .dst = conn->local });
	pass_time(timing.time_wait + SECOND);
	assert_string_equal(seen.conn_trace,
			    "idle -connect-> requesting; requesting -REP-> moving; "
			    "moving -moved-> ready; ready -close-> closing; "
			    "closing -DREP-> time_wait; time_wait -timer-> gone; ");
}

static void each_change_of_a_peers_state_has_its_cause(void **state)
{
	const struct fault refused = { .reason = QPLINK_REASON_NO_PEER_DAEMON };

	start_afresh();
	hear_hello(1, 0);
	hear(reply(connect_on(LINK_STREAM, 0), QP_RC, 0));
	hear((struct msg){ .op = MSG_GOODBYE });
	hear_hello(2, 0);
	pass_time(timing.peer_timeout / 2);
	engine_greeting_failed(engine.peers, &address, &refused);
	hear((struct msg){ .op = MSG_PONG });
	pass_time(2 * timing.peer_timeout);
	assert_string_equal(seen.peer_trace,
			    "calling -HELLO-> idle; idle -used-> alive; alive -GOODBYE-> stopped; "
			    "stopped -restarted-> alive; alive -no_answer-> silent; "
			    "silent -no_daemon-> away; away -message-> alive; "
			    "alive -no_answer-> silent; silent -no_answer-> gone; ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_waits_for_the_first_hello_to_learn_the_features),
		cmocka_unit_test(a_request_never_leaves_for_a_peer_without_its_features),
		cmocka_unit_test(a_request_is_not_repeated_to_an_older_daemon_after_a_restart),
		cmocka_unit_test(a_feature_counts_only_when_the_reply_repeats_it),
		cmocka_unit_test(a_reply_repeats_only_the_features_that_this_daemon_has),
		cmocka_unit_test(a_peer_cannot_give_a_reason_that_speaks_of_this_host),
		cmocka_unit_test(a_request_for_an_unknown_qp_type_is_rejected_unseen),
		cmocka_unit_test(a_reply_with_an_unknown_qp_type_fails_that_attempt),
		cmocka_unit_test(a_peer_that_confirms_no_refusal_is_told_busy_in_the_end),
		cmocka_unit_test(
			a_lost_host_hears_of_it_at_an_address_that_was_being_called_already),
		cmocka_unit_test(each_change_of_a_connections_state_has_its_cause),
		cmocka_unit_test(each_change_of_a_peers_state_has_its_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
