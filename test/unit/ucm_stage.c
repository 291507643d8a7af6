// SPDX-License-Identifier: BSD-2-Clause
/* Stands in for all of the daemon that ucm touches, besides the engine and the settings. */
#include "test/unit/ucm_stage.h"

#include "daemon/rdma/service_qp/service_qp.h"
#include "test/unit/proto_test.h"

struct stage stage;

static struct device device;
static struct port port = { .device = &device, .number = 1, .lid = OUR_LID, .mtu = MTU_4096 };
static struct device device = { .name = "fake0", .port_count = 1, .ports = &port };

static struct service_qp {
	struct service_qp_options options;
	bool open;
} service_qp;

struct service_qp *service_qp_open(struct loop *loop, struct port *where,
				   const struct service_qp_options *options, struct fault *fault)
{
	assert_false(service_qp.open);
	service_qp = (struct service_qp){ *options, true };
	return &service_qp;
}

void service_qp_close(struct service_qp *service)
{
	service->open = false;
}

uint32_t service_qp_number(const struct service_qp *service)
{
	return OUR_SERVICE_QPN;
}

struct port *service_qp_port(const struct service_qp *service)
{
	return &port;
}

int service_qp_send(struct service_qp *service, const struct service_peer *to, const void *data,
		    size_t size)
{
	struct sent *sent = &stage.sent[stage.sent_count];
	size_t used;

	assert_true(service->open && stage.sent_count < SENT_MAX);
	if (stage.sends_fail)
		return -ENOBUFS;
	stage.sent_count++;
	sent->at = stage.now;
	sent->to = (struct address){ .kind = ADDRESS_LID, .lid = to->port.lid, .qpn = to->qpn };
	memcpy(sent->bytes, data, size);
	assert_int_equal(
		udapl_read(UDAPL_UCM, (struct bytes){ sent->bytes, size }, &sent->udapl, &used),
		UDAPL_GOOD);
	assert_int_equal(used, size);
	return 0;
}

struct device *devices_first(const struct devices *devices)
{
	return &device;
}

bool port_is_usable(const struct port *which)
{
	return true;
}

int path_use_first_gid(struct path *path, struct fault *fault)
{
	fail_msg("no path is chosen here");
	return 0;
}

static void on_refused(struct security *security, const char *service, const struct address *peer,
		       const struct fault *fault)
{
	stage.reported = *fault;
}

static usec_t read_clock(void)
{
	return stage.now;
}

static usec_t run_engine(struct loop *loop)
{
	return engine_run(&stage.engine);
}

static usec_t on_now(struct engine *engine)
{
	return stage.now;
}

static int on_admit(struct peer_link *link, const struct msg *req, uint32_t *uid,
		    struct fault *fault)
{
	assert_int_equal(udapl_qualifier(req->service, fault), QUALIFIER);
	return stage.refusal ? fault_set(fault, stage.refusal, "the test says so") : 0;
}

static void keep_data(struct bytes data)
{
	if (data.size)
		snprintf(stage.data, sizeof(stage.data), "%.*s", (int)data.size, data.data);
}

static void on_request(struct conn *conn, const struct msg *req)
{
	stage.conn = conn;
	stage.requests++;
	keep_data(req->data);
}

static void on_move_qp(struct conn *conn, struct bytes data)
{
	keep_data(data);
	engine_moved(conn);
}

static void on_ready(struct conn *conn)
{
	stage.readies++;
}

static void on_ended(struct conn *conn, const struct ending *ending)
{
	stage.endings++;
	stage.reason = ending->reason;
	keep_data(ending->data);
}

static const struct engine_ops engine_ops = {
	.now = on_now,
	.send = transport_send,
	.peer_freed = transport_peer_freed,
	.conn_freed = transport_conn_freed,
	.admit = on_admit,
	.request = on_request,
	.move_qp = on_move_qp,
	.ready = on_ready,
	.ended = on_ended,
};

int stage_begin(void **state)
{
	const struct engine_config config = { timing, .window = 32768, .max_peers = 1000 };
	static const struct loop_ops loop_ops = { .run = run_engine };
	struct settings_error error;
	struct fault fault;

	memset(&stage, 0, sizeof(stage));
	stage.now = SECOND;
	stage.settings = settings_parse("", 0, &error);
	assert_true(stage.settings &&
		    loop_init(&stage.loop, event_base_new(), read_clock, 1, &loop_ops));
	stage.security = (struct security){ .settings = stage.settings, .refused = on_refused };
	stage.transports = (struct transports){ .loop = &stage.loop,
						.settings = stage.settings,
						.engine = &stage.engine,
						.security = &stage.security };
	ucm_start(&stage.ucm, &stage.transports);
	engine_init(&stage.engine, &engine_ops, &config, &(struct hello){ .epoch = 1 }, 1 << 20);
	return transports_listen(&stage.transports, &(struct ipc_listen){ .udapl = true }, &fault);
}

int stage_end(void **state)
{
	struct engine *engine = &stage.engine;

	pass_time(2 * stage.settings->handshake.timeout);
	assert_int_equal(HASH_CNT(by_local, engine->by_local), engine->states[HS_READY]);
	assert_true(engine->peer_count <= engine->states[HS_READY]);
	loop_stop(&stage.loop);
	engine_destroy(engine);
	transports_stop(&stage.transports);
	assert_false(service_qp.open);
	loop_destroy(&stage.loop);
	event_base_free(stage.loop.base);
	free(stage.settings);
	return 0;
}

void pass_time(usec_t time)
{
	const usec_t end = stage.now + time;

	for (;;) {
		loop_wake(&stage.loop);
		event_base_loop(stage.loop.base, EVLOOP_NONBLOCK);
		if (stage.now == end)
			break;
		stage.now =
			MIN(MIN(engine_run(&stage.engine), timer_next(&stage.loop.timers)), end);
	}
}

void arrive_from(uint32_t from_qpn, struct udapl_msg udapl)
{
	const struct service_qp_options *options = &service_qp.options;
	uint8_t bytes[UDAPL_MSG_MAX];
	size_t size;

	udapl.p_size = udapl.p_size ?: (uint16_t)udapl.data.size;
	size = udapl_write(UDAPL_UCM, &udapl, bytes);
	assert_true(service_qp.open && size <= options->max_payload);
	options->receive(options->arg, &(struct service_peer){ .qpn = from_qpn }, bytes, size);
	pass_time(0);
}

static struct bytes bytes_of(const char *text)
{
	return (struct bytes){ (const uint8_t *)text, strlen(text) };
}

static struct proposal proposal(const char *data)
{
	static const struct qp_options defaults = { .mtu = 4096 };
	struct proposal proposal = {
		.end.terms.path = { .address = { .lid = OUR_LID,
						 .fabric = FABRIC_INFINIBAND,
						 .mtu = MTU_4096 },
				    .max_rd_in = OUR_MAX_DEPTH,
				    .max_rd_out = OUR_MAX_DEPTH },
		.end.terms.defaults = defaults,
		.end.qpn = OUR_QPN,
		.end.terms.psn = stage.ucm.foreign.transport.fixed_psn,
		.end.qp_kind = QP_RC,
		.data = bytes_of(data),
	};

	qp_options_init(&proposal.end.options);
	proposal.end.options.rd_in = 1;
	proposal.end.options.rd_out = 16;
	return proposal;
}

void app_connect(uint16_t lid, uint32_t service_qpn, const char *data)
{
	const struct address called = { .kind = ADDRESS_LID, .lid = lid, .qpn = service_qpn };
	const struct connect_request request = {
		.proposal = proposal(data),
		.service = "45248",
		.called = &called,
		.timeout = stage.settings->handshake.timeout,
	};
	struct fault fault;
	struct transport *ucm = &stage.ucm.foreign.transport;
	struct peer_link *link =
		ucm->ops->reach(ucm, &request, &(struct path){ .port = &port }, &fault);

	assert_non_null(link);
	stage.conn = engine_connect(link, &request, &fault);
	pass_time(0);
}

void app_accept(const char *data)
{
	const struct proposal ours = proposal(data);

	engine_accept(stage.conn, &ours);
	pass_time(0);
}

void app_close(enum qplink_reason reason, const char *data)
{
	engine_close(stage.conn, reason, NULL, bytes_of(data));
	pass_time(0);
}

void remove_device(void)
{
	transports_device_changed(&stage.transports, &device, DEVICE_REMOVED);
}
