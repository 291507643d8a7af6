// SPDX-License-Identifier: BSD-2-Clause
/* What a client may ask for, and the verbs descriptors that it lends. */
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/conn/endpoint.h"
#include "daemon/base/identity.h"
#include "daemon/report/query.h"
#include "daemon/rdma/mover/mover.h"
#include "daemon/conn/recovery.h"
#include "daemon/report/report.h"
#include "daemon/conn/resolve.h"
#include "daemon/conn/service.h"
#include "daemon/security/quota.h"

struct lent_file {
	uint64_t handle;
	struct verbs_file *file;
	UT_hash_handle by_handle;
};

static void return_file(struct client *client, struct lent_file *lent)
{
	if (!lent)
		return;
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing the head replaces it */
	table_remove(client->files, by_handle, lent);
	verbs_file_put(lent->file);
	free(lent);
	user_refund(client->daemon, client->uid, QUOTA_DESCRIPTORS);
	client->daemon->clients->lent_files--;
}

/* A failure here has no answer of its own: it shows when the descriptor is wanted. */
static void borrow_file(struct client *client, const struct ipc_msg *msg, int fd)
{
	struct daemon *daemon = client->daemon;
	struct lent_file *lent = calloc(1, sizeof(*lent));
	struct fault fault;

	return_file(client, table_find(client->files, by_handle, &msg->handle));
	if (!lent || user_charge(daemon, client->uid, QUOTA_DESCRIPTORS, &fault)) {
		mover_discard_fd(daemon->mover, fd, client_lane(client));
		free(lent);
		return;
	}
	daemon->clients->lent_files++;
	lent->handle = msg->handle;
	lent->file =
		verbs_file_new(daemon->mover, fd, devices_find(daemon->devices, msg->verbs.name),
			       client_lane(client));
	if (!lent->file || !table_add(client->files, by_handle, handle, lent))
		return_file(client, lent);
}

struct verbs_file *client_file(struct client *client, uint64_t handle, const struct device *device,
			       struct fault *fault)
{
	const struct lent_file *lent = table_find(client->files, by_handle, &handle);

	if (lent && verbs_file_device(lent->file) == device)
		return lent->file;
	if (lent) {
		fault_set(fault, QPLINK_REASON_INVALID, "the QP is not on %s", device->name);
	} else if (!user_charge(client->daemon, client->uid, QUOTA_DESCRIPTORS, fault)) {
		user_refund(client->daemon, client->uid, QUOTA_DESCRIPTORS);
		fault_set(fault, QPLINK_REASON_NO_RESOURCES,
			  "qplinkd had no room for the application's verbs descriptor");
	}
	return NULL;
}

void client_lose_device(struct client *client, const struct device *device)
{
	struct lent_file *lent, *next;

	endpoints_close(client, device, QPLINK_REASON_DEVICE_REMOVED);
	HASH_ITER(by_handle, client->files, lent, next)
		if (verbs_file_device(lent->file) == device)
			return_file(client, lent);
}

void client_release_all(struct client *client, enum qplink_reason reason)
{
	struct lent_file *lent, *next;

	query_close(client, NULL);
	endpoints_close(client, NULL, reason);
	listeners_close(client);
	HASH_ITER(by_handle, client->files, lent, next)
		return_file(client, lent);
}

static int greet(struct client *client, const struct ipc_msg *msg, struct fault *fault)
{
	const usec_t timeout = client->daemon->settings->handshake.timeout;
	const struct ipc_hello *hello = &msg->hello;
	const struct ipc_msg answer = {
		.op = IPC_HELLO,
		.hello = { .version_min = IPC_VERSION_MIN,
			   .version_max = IPC_VERSION_MAX,
			   .features = IPC_FEATURES,
			   .timeout_ms = (uint32_t)MIN(timeout / MILLISECOND, UINT32_MAX) },
	};

	if (client->greeted || msg->op != IPC_HELLO)
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
				 "a client must say hello first, and only once");
	if (hello->version_min > IPC_VERSION_MAX || hello->version_max < IPC_VERSION_MIN)
		return fault_set(fault, QPLINK_REASON_VERSION_MISMATCH,
				 "the library speaks client protocol versions %u to %u and qplinkd "
				 "%u to %u; upgrade the older one",
				 hello->version_min, hello->version_max, IPC_VERSION_MIN,
				 IPC_VERSION_MAX);
	if (msg->data.size)
		memcpy(client->program, msg->data.data, MIN(msg->data.size, PROGRAM_NAME_SIZE - 1));
	process_set_context(&client->process, hello->context);
	client->key =
		(struct context_key){ .context = client->process.context, .uid = client->uid };
	if (!table_add(client->daemon->clients->by_key, by_key, key, client))
		return fault_no_memory(fault);
	client->greeted = true;
	client_send(client, &answer);
	return 0;
}

static void answer_resolve(struct client *client, const struct ipc_msg *msg)
{
	struct ipc_msg answer = { .op = IPC_RESOLVED, .handle = msg->handle };
	struct fault fault;

	if (resolve_best(client->daemon, &msg->resolve, &answer.resolved, &fault)) {
		client_send_fault(client, msg->handle, &fault);
		report_refusal(client->daemon,
			       &(struct refusal){ "resolve", client, NULL, msg->resolve.peers },
			       &fault);
	} else {
		client_send(client, &answer);
	}
}

/* One read can bring thousands of short queries, each with a long answer. */
static void answer_query(struct client *client, const struct ipc_msg *msg)
{
	struct fault fault;

	if (client_is_swamped(client)) {
		fault_set(&fault, QPLINK_REASON_BUSY,
			  "more than limits.output of earlier answers is unread; read those first");
		client_send_fault(client, msg->handle, &fault);
	} else if (!client->deaf) {
		query_answer(client, msg);
	}
}

/*
 * A descriptor is checked when it is first used, since fstat() may block. A socket cannot wait for
 * that: it may be, or hold, the client's own end, and then we would never see the client go.
 */
static bool is_socket(int fd)
{
	socklen_t size = sizeof(int);
	int type;

	return !getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size);
}

static bool starts_something(enum ipc_op op)
{
	return op == IPC_LISTEN || op == IPC_CONNECT || op == IPC_CLAIM;
}

static bool handle_is_free(struct client *client, uint64_t handle)
{
	return !table_find(client->endpoints, by_handle, &handle) &&
	       !table_find(client->listeners, by_handle, &handle);
}

int client_obey(struct client *client, const struct ipc_msg *msg, int *fd, struct fault *fault)
{
	if (!client->greeted || msg->op == IPC_HELLO)
		return greet(client, msg, fault);
	if (starts_something(msg->op) && !handle_is_free(client, msg->handle))
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR, "a handle was used twice");

	switch (msg->op) {
	case IPC_RESOLVE:
		answer_resolve(client, msg);
		break;
	case IPC_LISTEN:
		listener_open(client, msg);
		break;
	case IPC_CONNECT:
		endpoint_connect(client, msg);
		break;
	case IPC_ACCEPT:
		endpoint_accept(client, msg);
		break;
	case IPC_CLOSE:
		query_close(client, &msg->handle);
		listener_close(table_find(client->listeners, by_handle, &msg->handle));
		endpoint_obey(client, msg);
		break;
	case IPC_REJECT:
	case IPC_MOVED:
	case IPC_NOTIFY:
		endpoint_obey(client, msg);
		break;
	case IPC_VERBS_ADD:
		if (*fd >= 0 && is_socket(*fd))
			return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
					 "the verbs descriptor is a socket, not an RDMA device");
		if (*fd >= 0)
			borrow_file(client, msg, *fd);
		*fd = -1;
		break;
	case IPC_VERBS_DROP:
		return_file(client, table_find(client->files, by_handle, &msg->handle));
		break;
	case IPC_CLAIM:
		recovery_claim(client, msg);
		break;
	case IPC_REGISTERED:
		recovery_registered(client);
		break;
	case IPC_BYE:
		client->leaving = true;
		break;
	case IPC_QUERY:
		answer_query(client, msg);
		break;
	default:
		break;
	}
	return 0;
}
