// SPDX-License-Identifier: BSD-2-Clause
/* Keeps what clients lend: verbs descriptors, within limits.user_descriptors, and their routes. */
#include "daemon/client/loan.h"

#include <stdlib.h>

struct loan {
	uint64_t handle;
	struct verbs_file *file;
	UT_hash_handle by_handle;
};

static void loan_free(struct client *client, struct loan *loan)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing the head replaces it */
	table_remove(client->loans, by_handle, loan);
	verbs_file_put(loan->file);
	free(loan);
	quota_refund(client->clients->quotas, client->uid, QUOTA_DESCRIPTORS);
	client->clients->loan_count--;
}

void loan_drop(struct client *client, uint64_t handle)
{
	struct loan *loan = table_find(client->loans, by_handle, &handle);

	if (loan)
		loan_free(client, loan);
}

void loans_drop(struct client *client, const struct device *device)
{
	struct loan *loan, *next;

	HASH_ITER(by_handle, client->loans, loan, next)
		if (!device || verbs_file_device(loan->file) == device)
			loan_free(client, loan);
}

/* VERBS_ADD has no answer, so a failure here shows only when the descriptor is wanted. */
static void keep(struct client *client, const struct ipc_msg *msg, int fd)
{
	struct clients *clients = client->clients;
	struct loan *loan = calloc(1, sizeof(*loan));
	struct fault ignored;

	if (!loan || quota_charge(clients->quotas, client->uid, QUOTA_DESCRIPTORS, &ignored)) {
		mover_discard_fd(clients->mover, fd, client_lane(client));
		free(loan);
		return;
	}
	clients->loan_count++;
	loan->handle = msg->handle;
	loan->file =
		verbs_file_new(clients->mover, fd, devices_find(clients->devices, msg->verbs.name),
			       client_lane(client));
	if (!loan->file || !table_add(client->loans, by_handle, handle, loan))
		loan_free(client, loan);
}

int loan_add(struct client *client, const struct ipc_msg *msg, int *fd, struct fault *fault)
{
	int type;

	if (*fd < 0)
		return 0;
	/*
	 * A descriptor is checked at its first use, since fstat() may block. A socket cannot wait
	 * for that: it may be, or hold, the client's own end, and we would never see the client go.
	 */
	if (!getsockopt(*fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }))
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
				 "the verbs descriptor is a socket, not an RDMA device");
	loan_drop(client, msg->handle);
	keep(client, msg, *fd);
	*fd = -1;
	return 0;
}

struct verbs_file *loan_find_file(struct client *client, uint64_t handle,
				  const struct device *device, struct fault *fault)
{
	const struct loan *loan = table_find(client->loans, by_handle, &handle);
	struct quotas *quotas = client->clients->quotas;

	if (loan && verbs_file_device(loan->file) == device)
		return loan->file;
	if (loan) {
		fault_set(fault, QPLINK_REASON_INVALID, "the QP is not on %s", device->name);
		return NULL;
	}
	/* The loan was not kept. If the quota is to blame, charging it again names the setting. */
	if (quota_charge(quotas, client->uid, QUOTA_DESCRIPTORS, fault))
		return NULL;
	quota_refund(quotas, client->uid, QUOTA_DESCRIPTORS);
	fault_set(fault, QPLINK_REASON_NO_RESOURCES,
		  "qplinkd had no room for the application's verbs descriptor");
	return NULL;
}

int loan_add_routes(struct client *client, int *fd, struct fault *fault)
{
	struct clients *clients = client->clients;

	if (*fd < 0)
		return fault_set(
			fault, QPLINK_REASON_NO_RESOURCES,
			"qplinkd had no room for the socket that shows the client's routes");
	if (!client->netns_cookie || client->netns || !is_route_socket(*fd))
		return fault_set(
			fault, QPLINK_REASON_PROTOCOL_ERROR,
			"routes were not asked for, or did not come as a NETLINK_ROUTE socket");
	if (netns_cookie(*fd) != client->netns_cookie)
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "the threads that use a context must be in one network namespace");
	client->netns = netns_get(clients->namespaces, clients->loop, client->uid, *fd);
	*fd = -1;
	return client->netns ? 0 : fault_no_memory(fault);
}

/* That costs a greeting to each peer, which a container's health probe should not cause. */
void loan_use_routes(struct client *client, enum ipc_op op)
{
	if (!client->netns || client->netns->is_announced || op == IPC_QUERY ||
	    op == IPC_REGISTERED || op == IPC_CLOSE)
		return;
	client->netns->is_announced = true;
	client->clients->ops->namespaces_changed(client->clients);
}

void loan_drop_routes(struct client *client, bool tells_peers)
{
	if (client->netns && netns_put(client->clients->namespaces, client->netns) && tells_peers)
		client->clients->ops->namespaces_changed(client->clients);
	client->netns = NULL;
}
