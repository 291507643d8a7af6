// SPDX-License-Identifier: BSD-2-Clause
/* A daemon that the test plays, message by message. */
#include "test/unit/library/stage.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

struct qplink_context *_Atomic context;
unsigned int packets_received, descriptors_received;

static char folder[32];
static struct sockaddr_un place = { .sun_family = AF_UNIX };
static int server = -1, client = -1;
static struct wire input;
static uint64_t identity;

static void await_readable(int fd)
{
	assert_int_equal(poll(&(struct pollfd){ fd, POLLIN }, 1, PATIENCE_MS), 1);
}

static void receive_packet(void)
{
	static uint8_t packet[IPC_PACKET_MAX];
	struct iovec data = { packet, sizeof(packet) };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
	ssize_t size;

	await_readable(client);
	size = recvmsg(client, &message, 0);
	assert_true(size > 0);
	input = wire_reader(packet, (size_t)size);
	packets_received++;
	if (message.msg_flags & MSG_CTRUNC)
		descriptors_received++;
}

struct ipc_msg daemon_expect(enum ipc_op op)
{
	struct ipc_msg msg;

	do {
		if (!wire_left(&input))
			receive_packet();
		assert_true(ipc_decode(&input, &msg));
	} while (msg.op != op && (msg.op == IPC_VERBS_ADD || msg.op == IPC_VERBS_DROP));
	assert_int_equal(msg.op, op);
	return msg;
}

bool daemon_has_input(void)
{
	return wire_left(&input) || poll(&(struct pollfd){ client, POLLIN }, 1, 0) == 1;
}

void daemon_await_end_of_input(void)
{
	assert_int_equal(poll(&(struct pollfd){ client, POLLRDHUP }, 1, PATIENCE_MS), 1);
}

void daemon_send_bytes(const void *packet, size_t size)
{
	assert_int_equal(send(client, packet, size, MSG_NOSIGNAL), size);
}

void daemon_send(struct ipc_msg msg)
{
	uint8_t packet[IPC_FRAME_MAX];
	struct wire output = wire_writer(packet, sizeof(packet));

	assert_true(ipc_encode(&output, &msg));
	daemon_send_bytes(packet, output.at);
}

void daemon_end(uint64_t handle, enum qplink_reason reason, const char *text)
{
	daemon_send((struct ipc_msg){
		.op = IPC_ENDED,
		.handle = handle,
		.end = { reason, { (const uint8_t *)text, strlen(text) } },
	});
}

void daemon_sync(void)
{
	const struct qplink_field *fields;
	struct qplink_query *query;
	size_t count;

	assert_int_equal(qplink_query(context, "sync", NULL, NULL, &query), 0);
	daemon_send((struct ipc_msg){ .op = IPC_DONE, .handle = daemon_expect(IPC_QUERY).handle });
	assert_int_equal(qplink_query_next(query, &fields, &count, PATIENCE_MS), -ENODATA);
	assert_int_equal(qplink_last_reason(), QPLINK_REASON_NONE);
	qplink_query_close(query);
}

static void bind_socket(void)
{
	server = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	assert_true(server >= 0);
	assert_int_equal(bind(server, (struct sockaddr *)&place, sizeof(place)), 0);
	assert_int_equal(listen(server, 4), 0);
}

static void daemon_accept(void)
{
	uint64_t greeter;

	if (server < 0)
		bind_socket();
	await_readable(server);
	client = accept(server, NULL, NULL);
	input = wire_reader(NULL, 0);
	greeter = daemon_expect(IPC_HELLO).hello.context;
	assert_int_not_equal(greeter, 0);
	if (identity)
		assert_int_equal(greeter, identity);
	identity = greeter;
}

void daemon_return(void)
{
	daemon_accept();
	daemon_send((struct ipc_msg){
		.op = IPC_HELLO,
		.hello = { IPC_VERSION_MIN, IPC_VERSION_MAX, .timeout_ms = PATIENCE_MS },
	});
}

void daemon_die(void)
{
	unlink(place.sun_path);
	if (server >= 0)
		close(server);
	if (client >= 0)
		close(client);
	server = client = -1;
}

static void *call_main(void *arg)
{
	struct call *call = arg;

	call->result = call->function(call->arg);
	call->reason = qplink_last_reason();
	return NULL;
}

void call_start(struct call *call, int (*function)(void *arg), void *arg)
{
	*call = (struct call){ .function = function, .arg = arg };
	assert_int_equal(pthread_create(&call->thread, NULL, call_main, call), 0);
}

struct timespec realtime_after(int ms)
{
	struct timespec now;
	int64_t ns;

	clock_gettime(CLOCK_REALTIME, &now);
	ns = now.tv_nsec + ms * INT64_C(1000000);
	return (struct timespec){ now.tv_sec + ns / 1000000000, ns % 1000000000 };
}

bool call_ends_within(struct call *call, int timeout_ms)
{
	const struct timespec deadline = realtime_after(timeout_ms);

	return !pthread_timedjoin_np(call->thread, NULL, &deadline);
}

int call_finish(struct call *call)
{
	assert_true(call_ends_within(call, PATIENCE_MS));
	return call->result;
}

static int open_context(void *arg)
{
	struct qplink_context *opened;
	const int error = qplink_open(NULL, &opened);

	context = opened;
	return error;
}

int stage_set_up(void **state)
{
	struct call opening;

	memset(&fake, 0, sizeof(fake));
	sem_init(&fake.entered, 0, 0);
	sem_init(&fake.proceed, 0, 0);
	snprintf(folder, sizeof(folder), "/tmp/qplink-XXXXXX");
	assert_non_null(mkdtemp(folder));
	snprintf(place.sun_path, sizeof(place.sun_path), "%s/socket", folder);
	setenv("QPLINK_SOCKET", place.sun_path, 1);
	identity = 0;
	context = NULL;
	bind_socket();
	call_start(&opening, open_context, NULL);
	daemon_return();
	assert_int_equal(call_finish(&opening), 0);
	daemon_expect(IPC_REGISTERED);
	packets_received = descriptors_received = 0;
	return 0;
}

int stage_tear_down(void **state)
{
	fake_unblock();
	daemon_die();
	qplink_close(context);
	rmdir(folder);
	if (fake.called_under_lock)
		fail_msg("%s() was called under the context's lock", fake.called_under_lock);
	assert_int_equal(fake.qps, 0);
	assert_int_equal(fake.cqs, 0);
	assert_int_equal(fake.contexts, 0);
	return 0;
}

struct ipc_resolved stage_path(enum qplink_drive drive)
{
	return (struct ipc_resolved){
		.route = {
			.transport = QPLINK_TRANSPORT_UD,
			.peer = { { [10] = 0xff, 0xff, 192, 0, 2, 2 }, .kind = ADDRESS_IP },
			.device = DEVICE,
			.port_num = 1,
		},
		.port = { .fabric = FABRIC_ROCE_V2, .mtu = MTU_1024 },
		.drive = drive,
	};
}

struct ipc_msg stage_result(enum ipc_op op, uint64_t handle)
{
	const struct port_address port = stage_path(QPLINK_DRIVE_CLIENT).port;

	return (struct ipc_msg){
		.op = op,
		.handle = handle,
		.ready = {
			.plan = { .dest_qpn = 77, .qp_kind = QP_RC, .port_num = 1, .mtu = MTU_1024,
				  .rd_in = 4, .rd_out = 2 },
			.offer = { .port = port, .qpn = 77, .qp_kind = QP_RC, .rd_in = 3 },
			.port = port,
			.record = { (const uint8_t *)"record", op == IPC_READY ? 6 : 0 },
		},
	};
}

struct ipc_msg stage_request(uint64_t listener, uint64_t number)
{
	const struct ipc_ready result = stage_result(IPC_MOVE, 0).move;

	return (struct ipc_msg){
		.op = IPC_REQUEST,
		.handle = IPC_HANDLE_DAEMON | number,
		.data = { (const uint8_t *)"hi", 2 },
		.request = { listener, stage_path(QPLINK_DRIVE_DAEMON), result.offer, result.plan,
			     .uid = 1234 },
	};
}

struct qplink_event expect_event(enum qplink_event_type type)
{
	struct qplink_event event = { .size = sizeof(event) };

	assert_int_equal(qplink_get_event(context, &event, PATIENCE_MS), 0);
	assert_int_equal(event.type, type);
	return event;
}

void expect_no_event(void)
{
	struct qplink_event event = { .size = sizeof(event) };

	assert_int_equal(qplink_get_event(context, &event, 0), -EAGAIN);
}

struct qplink_info info_of(struct qplink_conn *conn)
{
	struct qplink_info info = { .size = sizeof(info) };

	assert_int_equal(qplink_get_info(conn, &info), 0);
	return info;
}

struct qplink_conn *resolved_conn(enum qplink_drive drive)
{
	static unsigned int port;
	struct qplink_conn *conn;
	char host[32];

	/* A new port each time, so that no earlier answer is reused. */
	snprintf(host, sizeof(host), "192.0.2.2:%u", ++port);
	assert_int_equal(qplink_resolve_start(context, host, NULL, &conn), 0);
	daemon_send((struct ipc_msg){ .op = IPC_RESOLVED,
				      .handle = daemon_expect(IPC_RESOLVE).handle,
				      .resolved = stage_path(drive) });
	assert_ptr_equal(expect_event(QPLINK_EVENT_RESOLVED).conn, conn);
	return conn;
}

uint64_t connecting_conn(enum qplink_drive drive, struct qplink_conn **conn)
{
	*conn = resolved_conn(drive);
	assert_int_equal(qplink_create_qp(*conn, NULL), 0);
	assert_int_equal(qplink_connect_start(*conn, "demo", NULL), 0);
	return daemon_expect(IPC_CONNECT).handle;
}

uint64_t ready_conn(struct qplink_conn **conn)
{
	const uint64_t handle = connecting_conn(QPLINK_DRIVE_DAEMON, conn);

	fake.daemon_has_moved = true;
	daemon_send(stage_result(IPC_READY, handle));
	expect_event(QPLINK_EVENT_READY);
	return handle;
}

uint64_t listening(struct qplink_listener **listener)
{
	uint64_t handle;

	assert_int_equal(qplink_listen_start(context, NULL, NULL, listener), 0);
	handle = daemon_expect(IPC_LISTEN).handle;
	daemon_send(
		(struct ipc_msg){ .op = IPC_LISTENING, .handle = handle, .listen = { "4000" } });
	assert_ptr_equal(expect_event(QPLINK_EVENT_LISTENING).listener, *listener);
	return handle;
}
