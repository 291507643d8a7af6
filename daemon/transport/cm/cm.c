// SPDX-License-Identifier: BSD-2-Clause
/*
 * The cm transport: its channel to the kernel's manager, its listeners, and what it lets through.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/transport/cm/cm_private.h"
#include "proto/base/transport.h"

#define EVENTS_PER_PASS 256

struct cm_listener {
	const struct ipc_listen *options;
	struct rdma_cm_id *id; /* NULL while the device of its address is away */
	struct cm_listener *prev, *next;
};

struct discarded_id {
	struct job job;
	struct cm *cm;
	struct rdma_cm_id *id;
};

int cm_check_policy(const struct settings *settings, const struct address *peer,
		    struct fault *fault)
{
	if (settings->security.key_file[0] && !settings->security.allow_cm)
		return fault_set(
			fault, QPLINK_REASON_DENIED,
			"cm is refused, since a host without qplinkd cannot prove that it holds the cluster key; set security.allow_cm to talk to such hosts all the same");
	return peer ? foreign_check_allowed(settings, peer, fault) : 0;
}

static void let_go_of_channel(struct cm *cm)
{
	if (!--cm->channel_users)
		rdma_destroy_event_channel(cm->channel);
}

static void destroy_id(struct job *job)
{
	rdma_destroy_id(container_of(job, struct discarded_id, job)->id);
}

static void on_id_destroyed(struct job *job)
{
	struct discarded_id *discarded = container_of(job, struct discarded_id, job);

	let_go_of_channel(discarded->cm);
	free(discarded);
}

void cm_discard_id(struct cm *cm, struct rdma_cm_id *id)
{
	struct discarded_id *discarded = malloc(sizeof(*discarded));

	id->context = NULL;
	if (!discarded) {
		rdma_destroy_id(id);
		return;
	}
	*discarded = (struct discarded_id){ { destroy_id, on_id_destroyed, LANE_CM_IDS }, cm, id };
	cm->channel_users++;
	workers_submit(cm->foreign.transport.shared->loop->workers, &discarded->job);
}

/* A listener that is bound to an address goes with that address's device. */
static void drop_listener_of(struct cm *cm, struct rdma_cm_id *id)
{
	struct cm_listener *listener;

	DL_SEARCH_SCALAR(cm->listeners, listener, id, id);
	if (!listener)
		return;
	log_warn("\"%s\" takes no callers over cm until its address's device is back",
		 listener->options->service);
	listener->id = NULL;
	cm_discard_id(cm, id);
}

/* Returns false once there is none. */
static bool take_event(struct cm *cm)
{
	struct rdma_cm_event *taken;
	struct cm_event event;
	bool has_call;

	if (rdma_get_cm_event(cm->channel, &taken))
		return false;
	event = (struct cm_event){ taken->id, taken->event, taken->status, taken->param.conn };
	if (event.param.private_data_len)
		memcpy(event.data, event.param.private_data, event.param.private_data_len);
	event.param.private_data = event.data;
	/* An id that a worker is destroying is gone as soon as this is acknowledged. */
	has_call = taken->id->context != NULL;
	rdma_ack_cm_event(taken);

	if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
		cm_call_take_request(cm, &event);
	else if (has_call)
		cm_call_take_event(&event);
	else if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL)
		drop_listener_of(cm, event.id);
	return true;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
	struct cm *cm = arg;

	loop_wake(cm->foreign.transport.shared->loop);
	for (int i = 0; i < EVENTS_PER_PASS && take_event(cm); i++)
		;
}

static int open_channel(struct cm *cm, struct fault *fault)
{
	struct rdma_event_channel *channel;

	if (cm->channel)
		return 0;
	channel = rdma_create_event_channel();
	if (!channel)
		return fault_set(
			fault, QPLINK_REASON_NO_DEVICE,
			"qplinkd cannot open /dev/infiniband/rdma_cm: %s; load the module rdma_ucm, and under systemd then restart qplinkd",
			strerror(errno));
	cm->readable = event_new(cm->foreign.transport.shared->loop->base, channel->fd,
				 EV_READ | EV_PERSIST, on_readable, cm);
	if (!cm->readable || fcntl(channel->fd, F_SETFL, O_NONBLOCK) ||
	    event_add(cm->readable, NULL)) {
		event_discard(cm->readable);
		rdma_destroy_event_channel(channel);
		return fault_no_memory(fault);
	}
	cm->channel = channel;
	cm->channel_users = 1;
	cm->devices = rdma_get_devices(NULL);
	return 0;
}

static int check_service(const char *service, struct fault *fault)
{
	if (service_as_port(service))
		return 0;
	return fault_set(
		fault, QPLINK_REASON_INVALID,
		"with cm the service is a port: a decimal number from 1 to 65535, without leading zeros");
}

/* Returns 0 or an errno. With no address it takes both families. */
static int bind_id(struct rdma_cm_id *id, struct address address, uint16_t port)
{
	int is_one_family = address.kind != ADDRESS_NONE;
	struct sockaddr_storage socket;

	address.kind = ADDRESS_IP;
	address.port = port;
	address_to_socket(&address, &socket);
	if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &is_one_family,
			    sizeof(is_one_family)))
		return errno;
	return rdma_bind_addr(id, (struct sockaddr *)&socket) ? errno : 0;
}

static int explain_listen(const char *service, int error, struct fault *fault)
{
	if (error == EADDRINUSE || error == EADDRNOTAVAIL)
		return fault_set(
			fault, QPLINK_REASON_SERVICE_TAKEN,
			"the kernel's manager refuses port %s: another program has it, or the address is no RDMA port's",
			service);
	if (error == EACCES)
		return fault_set(
			fault, QPLINK_REASON_DENIED,
			"the kernel's manager keeps port %s for privileged programs; pick one above 1023",
			service);
	return fault_set(fault, QPLINK_REASON_NO_RESOURCES,
			 "the kernel's manager cannot listen on port %s: %s", service,
			 strerror(error));
}

/* Returns 0 or an errno. */
static int open_listening_id(const struct cm *cm, struct cm_listener *listener)
{
	const struct ipc_listen *options = listener->options;
	int error;

	if (rdma_create_id(cm->channel, &listener->id, NULL, RDMA_PS_TCP))
		return errno;
	error = bind_id(listener->id, options->address, service_as_port(options->service));
	if (!error && rdma_listen(listener->id, 0))
		error = errno;
	if (error) {
		rdma_destroy_id(listener->id);
		listener->id = NULL;
	}
	return error;
}

static int cm_listen(struct transport *transport, const struct ipc_listen *options,
		     struct fault *fault)
{
	struct cm *cm = cm_of(transport);
	struct cm_listener *listener;
	int error;

	if (!options->takes_cm)
		return 0;
	if (check_service(options->service, fault) ||
	    cm_check_policy(transport->shared->settings, NULL, fault) || open_channel(cm, fault))
		return -reason_errno(fault->reason);
	listener = calloc(1, sizeof(*listener));
	if (!listener)
		return fault_no_memory(fault);
	listener->options = options;
	error = open_listening_id(cm, listener);
	if (error) {
		free(listener);
		return explain_listen(options->service, error, fault);
	}
	DL_APPEND(cm->listeners, listener);
	return 0;
}

/* A listener's id is destroyed here and now, so that its port is free for the next listener. */
static void cm_unlisten(struct transport *transport, const struct ipc_listen *options)
{
	struct cm *cm = cm_of(transport);
	struct cm_listener *listener;

	DL_SEARCH_SCALAR(cm->listeners, listener, options, options);
	if (!listener)
		return;
	DL_DELETE(cm->listeners, listener);
	if (listener->id)
		rdma_destroy_id(listener->id);
	free(listener);
}

static int cm_complete_address(struct transport *transport, struct address *peer,
			       struct fault *fault)
{
	if (peer->kind != ADDRESS_IP)
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "cm needs a host with an IP address");
	if (peer->port)
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "cm's port is the service; name the host alone");
	return 0;
}

static struct peer_link *cm_reach(struct transport *transport,
				  const struct connect_request *request, const struct path *path,
				  struct fault *fault)
{
	const struct foreign_host_key key = { .address = *request->called };
	struct cm *cm = cm_of(transport);
	const struct foreign_host *host;

	if (request->proposal.end.qp_kind != QP_RC) {
		fault_set(fault, QPLINK_REASON_INVALID, "cm connects RC QPs only");
		return NULL;
	}
	if (cm_check_policy(transport->shared->settings, request->called, fault) ||
	    check_service(request->service, fault) || open_channel(cm, fault))
		return NULL;
	host = foreign_host_get(&cm->foreign, &key, fault);
	if (!host)
		return NULL;
	host->link->peer->contact.features = PEER_FEATURE_GRH;
	return host->link;
}

/*
 * Soft-RoCE's removal waits until the device is closed, but librdmacm never closes a host's last
 * one. So its descriptors are made to stand for another file, on which librdmacm's later calls just
 * fail.
 */
static void cut_off(const struct ibv_context *verbs)
{
	const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (nothing < 0)
		return;
	dup3(nothing, verbs->cmd_fd, O_CLOEXEC);
	dup3(nothing, verbs->async_fd, O_CLOEXEC);
	close(nothing);
}

/* A device that has only been renamed is reported as removed too. In doubt it counts as listed. */
static bool is_listed(const struct ibv_device *device)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	bool is_found = false;

	if (!list)
		return true;
	for (struct ibv_device **each = list; *each; each++)
		is_found |= *each == device;
	ibv_free_device_list(list);
	return is_found;
}

static void cm_device_changed(struct transport *transport, struct device *device,
			      enum device_change change)
{
	struct cm *cm = cm_of(transport);
	struct ibv_context **before = cm->devices;
	struct cm_listener *listener;

	if (!cm->channel)
		return;
	/* The address may follow its device by a moment. */
	DL_FOREACH(cm->listeners, listener)
		if (!listener->id && change != DEVICE_REMOVED)
			open_listening_id(cm, listener);
	if (change == DEVICE_CHANGED)
		return;
	for (struct ibv_context **verbs = before; change == DEVICE_REMOVED && verbs && *verbs;
	     verbs++)
		if (!is_listed((*verbs)->device))
			cut_off(*verbs);
	cm->devices = rdma_get_devices(NULL);
	if (before)
		rdma_free_devices(before);
}

static void cm_stop(struct transport *transport)
{
	struct cm *cm = cm_of(transport);

	if (!cm->channel)
		return;
	event_free(cm->readable);
	if (cm->devices)
		rdma_free_devices(cm->devices);
	let_go_of_channel(cm);
}

void cm_start(struct cm *cm, struct transports *shared)
{
	static const struct transport_ops ops = {
		.stop = cm_stop,
		.complete_address = cm_complete_address,
		.reach = cm_reach,
		.send = cm_call_send,
		.listen = cm_listen,
		.unlisten = cm_unlisten,
		.device_changed = cm_device_changed,
	};

	cm->foreign = (struct foreign_transport){
		.transport = { .id = QPLINK_TRANSPORT_CM,
			       .after_restart = RESTART_ENDS,
			       .ops = &ops },
		.link_kind = LINK_STREAM,
		.timer_expired = cm_call_timer_expired,
		.release = cm_call_release,
	};
	transports_add(shared, &cm->foreign.transport);
}
