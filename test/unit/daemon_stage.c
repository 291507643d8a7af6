// SPDX-License-Identifier: BSD-2-Clause
/* Starts the daemon's lower layers, and speaks the client protocol to them. */
#include "test/unit/daemon_stage.h"

#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/rdma/mover/mover.h"

struct daemon_stage stage;

static usec_t read_clock(void)
{
	return stage.now;
}

static void ignore_device(void *arg, struct device *device, enum device_change change)
{
}

void stage_start(const char *settings, const struct loop_ops *loop_ops,
		 const struct client_ops *client_ops)
{
	struct settings_error error;

	stage = (struct daemon_stage){ .now = SECOND, .folder = "/tmp/qplink-XXXXXX", .app = -1 };
	stage.settings = settings_parse(settings, strlen(settings), &error);
	assert_true(stage.settings && mkdtemp(stage.folder));
	sprintf(stage.settings->daemon.socket, "%s/socket", stage.folder);
	assert_true(loop_init(&stage.loop, event_base_new(), read_clock, 4, loop_ops));
	stage.quotas.settings = stage.settings;
	stage.clients = (struct clients){
		.loop = &stage.loop,
		.settings = stage.settings,
		.quotas = &stage.quotas,
		.devices = devices_new(&stage.loop, ignore_device, NULL),
		.mover = mover_new(stage.loop.workers),
		.ops = client_ops,
	};
	assert_true(stage.clients.devices && stage.clients.mover && clients_start(&stage.clients));
}

void stage_stop(void)
{
	loop_stop(&stage.loop);
	clients_stop(&stage.clients);
}

void stage_destroy(void)
{
	devices_free(stage.clients.devices);
	loop_destroy(&stage.loop);
	mover_free(stage.clients.mover);
	clients_destroy(&stage.clients);
	quotas_destroy(&stage.quotas);
	event_base_free(stage.loop.base);
	free(stage.settings);
	close(stage.app);
	assert_int_equal(rmdir(stage.folder), 0);
}

void settle(void)
{
	loop_wake(&stage.loop);
	event_base_loop(stage.loop.base, EVLOOP_NONBLOCK);
}

void app_open(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	sprintf(address.sun_path, "%s/socket", stage.folder);
	stage.app = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	stage.unread = wire_reader(stage.packet, 0);
	assert_int_equal(connect(stage.app, (struct sockaddr *)&address, sizeof(address)), 0);
	settle();
}

void app_send(struct ipc_msg msg)
{
	uint8_t bytes[IPC_FRAME_MAX];
	struct wire packet = wire_writer(bytes, sizeof(bytes));

	assert_true(ipc_encode(&packet, &msg));
	assert_int_equal(send(stage.app, bytes, packet.at, MSG_NOSIGNAL), packet.at);
	settle();
}

void app_greet(void)
{
	app_open();
	app_send((struct ipc_msg){ .op = IPC_HELLO, .hello = { 1, 1, .context = 1ULL << 40 } });
	app_expect(IPC_HELLO);
}

bool app_receive(struct ipc_msg *msg)
{
	if (!wire_left(&stage.unread)) {
		const ssize_t size = recv(stage.app, stage.packet, IPC_PACKET_MAX, MSG_DONTWAIT);

		if (size <= 0)
			return false;
		stage.unread = wire_reader(stage.packet, (size_t)size);
	}
	assert_true(ipc_decode(&stage.unread, msg));
	return true;
}

struct ipc_msg app_expect(enum ipc_op op)
{
	struct ipc_msg msg;

	assert_true(app_receive(&msg));
	assert_int_equal(msg.op, op);
	return msg;
}

void app_expect_ended(uint64_t handle, enum qplink_reason reason, const char *words)
{
	const struct ipc_msg msg = app_expect(IPC_ENDED);

	assert_int_equal(msg.handle, handle);
	assert_int_equal(msg.end.reason, reason);
	assert_non_null(memmem(msg.end.text.data, msg.end.text.size, words, strlen(words)));
}
