// SPDX-License-Identifier: BSD-2-Clause
/* Ids: making and destroying them, their channel, their device and their options. */
#include "lib/rdmacm/id.h"

#define ACK_TIMEOUT_MAX 31
#define DEFAULT_PKEY 0xffff

const char id_mark;
static struct id *ids;

struct id *id_find(const void *user)
{
	const uintptr_t serial = (uintptr_t)user;
	struct id *id;

	HASH_FIND(hh, ids, &serial, sizeof(serial), id);
	return id;
}

bool id_is_in(const struct id *id, enum id_state state)
{
	bool result;

	process_lock();
	result = id->state == state;
	process_unlock();
	return result;
}

struct id *id_next(const struct id *previous)
{
	return previous ? previous->hh.next : ids;
}

void ids_disown(void)
{
	for (struct id *id = ids; id; id = id_next(id)) {
		alarm_cancel(id);
		id->serial = 0;
		id->state = ID_ENDED;
	}
	HASH_CLEAR(hh, ids);
}

static void set_channel(struct id *id, struct cm_channel *channel)
{
	struct cm_channel *old = channel_of(id);

	if (channel)
		channel_get(channel);
	id->cm.channel = (struct rdma_event_channel *)channel;
	if (old && id->synchronous)
		channel_destroy(old);
	if (old)
		channel_put(old);
}

/* A request that the program has not seen goes wherever its listener goes. */
static void move_events(struct id *id, struct cm_channel *from, struct cm_channel *to)
{
	struct event *event, *next;

	DL_FOREACH_SAFE(from->events, event, next) {
		struct id *subject = id_of(event->cm.id);

		if (event->owner == id && subject != id)
			set_channel(subject, to);
		if (subject == id || channel_of(subject) == to) {
			channel_remove(from, event);
			channel_append(to, event);
		}
	}
	channels_wake();
}

int id_migrate(struct id *id, struct cm_channel *channel)
{
	const bool synchronous = !channel;
	const int error = synchronous ? channel_new(&channel) : 0;

	if (error)
		return error;
	if (channel == channel_of(id))
		return 0;
	if (id->queued || id->listener)
		move_events(id, channel_of(id), channel);
	set_channel(id, channel);
	id->synchronous = synchronous;
	return 0;
}

void id_drop_events(struct id *id, const struct membership *membership)
{
	struct cm_channel *channel = channel_of(id);
	struct event *event, *next;

	for (event = channel ? channel->events : NULL; id->queued && event; event = next) {
		next = event->next;
		if (event->cm.id == &id->cm && (!membership || event->membership == membership)) {
			channel_remove(channel, event);
			id->queued--;
			free(event);
		}
	}
}

/* After this, no event can come. */
static void retire(struct id *id)
{
	if (id->serial)
		HASH_DELETE(hh, ids, id);
	id->serial = 0;
	alarm_cancel(id);
	id_drop_events(id, NULL);
}

void id_free(struct id *id)
{
	retire(id);
	qplink_listener_close(id->listener);
	qplink_conn_close(id->conn);
	set_channel(id, NULL);
	free(id->request_qp);
	free(id);
}

int id_new(struct cm_channel *channel, void *context, struct id **result)
{
	static uintptr_t last_serial;
	struct id *id = calloc(1, sizeof(*id));
	int error = id ? id_migrate(id, channel) : -ENOMEM;

	if (error) {
		free(id);
		return error;
	}
	id->mark = &id_mark;
	id->cm.context = context;
	id->cm.ps = RDMA_PS_TCP;
	id->cm.qp_type = IBV_QPT_RC;
	id->serial = ++last_serial;
	HASH_ADD(hh, ids, serial, sizeof(id->serial), id);
	if (!id->hh.tbl) {
		id->serial = 0;
		id_free(id);
		return -ENOMEM;
	}
	*result = id;
	return 0;
}

int id_take_path(struct id *id, const struct qplink_info *info)
{
	id->cm.verbs = qplink_verbs(id->conn);
	if (!id->cm.verbs)
		return warn_if_failed(-qplink_reason_errno(qplink_last_reason()));
	if (!id->cm.pd)
		id->cm.pd = qplink_pd(id->conn);
	id->cm.port_num = (uint8_t)info->port_num;
	memcpy(id->device, info->device, sizeof(id->device));
	id->cm.route.addr.addr.ibaddr = (struct rdma_ib_addr){
		.sgid = info->gid,
		.dgid = info->peer_gid,
		.pkey = DEFAULT_PKEY,
	};
	id->path = (struct ibv_sa_path_rec){
		.sgid = info->gid,
		.dgid = info->peer_gid,
		.slid = htons(info->lid),
		.dlid = htons(info->peer_lid),
		.pkey = DEFAULT_PKEY,
		.reversible = 1,
		.mtu = info->mtu ? (uint8_t)(__builtin_ctz(info->mtu / 256) + IBV_MTU_256) : 0,
	};
	return 0;
}

/* The program's channel, which may be NULL. */
static int check_channel(const struct rdma_event_channel *given, struct cm_channel **channel)
{
	*channel = given ? channel_find(given) : NULL;
	return given && !*channel ? -EBADF : 0;
}

int our_create_id(struct rdma_event_channel *given, struct rdma_cm_id **cm, void *context,
		  enum rdma_port_space ps)
{
	const bool is_datagram = ps == RDMA_PS_UDP || ps == RDMA_PS_IPOIB;
	struct cm_channel *channel;
	struct id *id;
	int error;

	if ((!is_datagram && ps != RDMA_PS_TCP && ps != RDMA_PS_IB) || !cm)
		return to_errno(-EINVAL);
	process_lock();
	error = check_channel(given, &channel);
	if (!error)
		error = process_open();
	if (!error)
		error = id_new(channel, context, &id);
	if (!error) {
		id->cm.ps = ps;
		id->cm.qp_type = is_datagram ? IBV_QPT_UD : IBV_QPT_RC;
		*cm = &id->cm;
	}
	process_unlock();
	return to_errno(error);
}

static void refuse_unseen_requests(const struct id *listener)
{
	struct id *requests = NULL, *request, *next;
	const struct event *event;

	/* Freeing one changes the queue, so they are gathered first. */
	DL_FOREACH(channel_of(listener)->events, event) {
		request = id_of(event->cm.id);
		if (event->owner == listener && request != listener)
			LL_PREPEND2(requests, request, next_to_refuse);
	}
	LL_FOREACH_SAFE2(requests, request, next, next_to_refuse) {
		id_free(request);
	}
}

int our_destroy_id(struct rdma_cm_id *cm)
{
	struct id *id = id_of(cm);

	if (cm->event)
		our_ack_cm_event(cm->event);
	if (id->serial)
		multicast_leave_all(id);
	process_lock();
	if (id->listener)
		refuse_unseen_requests(id);
	/* Closing the connection now could overtake the answer, which is all that a lookup has. */
	if (id_is_datagram(id) && id->state == ID_ACCEPTING && !id->unacked) {
		id->is_abandoned = true;
		id_drop_events(id, NULL);
		qplink_flush(process_context());
	} else {
		retire(id);
		while (id->unacked)
			process_await_ack();
		id_free(id);
	}
	process_unlock();
	return 0;
}

int our_migrate_id(struct rdma_cm_id *cm, struct rdma_event_channel *given)
{
	struct id *id = id_of(cm);
	struct cm_channel *channel;
	int error;

	if (id->synchronous && !given)
		return to_errno(-EINVAL);
	if (cm->event)
		our_ack_cm_event(cm->event);
	cm->event = NULL;
	process_lock();
	error = check_channel(given, &channel);
	while (!error && id->unacked)
		process_await_ack();
	if (!error)
		error = id_migrate(id, channel);
	process_unlock();
	return to_errno(error);
}

static int set_option(struct id *id, int name, const void *value, size_t size)
{
	const bool is_flag = name == RDMA_OPTION_ID_REUSEADDR || name == RDMA_OPTION_ID_AFONLY;
	const uint8_t *byte = value;

	if (!is_flag && name != RDMA_OPTION_ID_TOS && name != RDMA_OPTION_ID_ACK_TIMEOUT)
		return -ENOSYS;
	if (!value || size != (is_flag ? sizeof(int) : sizeof(*byte)))
		return -EINVAL;
	if (name == RDMA_OPTION_ID_ACK_TIMEOUT && *byte > ACK_TIMEOUT_MAX)
		return -EINVAL;

	/* REUSEADDR asks for what is so already: a port is free as soon as its id is gone. */
	if (name == RDMA_OPTION_ID_TOS)
		id->options.traffic_class = QPLINK_EXACTLY(*byte);
	else if (name == RDMA_OPTION_ID_ACK_TIMEOUT)
		id->options.ack_timeout = QPLINK_EXACTLY(*byte);
	else if (name == RDMA_OPTION_ID_AFONLY)
		id->options.ipv6_only = *(const int *)value != 0;
	return id->state == ID_REQUESTED ? plan_default_accept(id) : 0;
}

int our_set_option(struct rdma_cm_id *cm, int level, int optname, void *optval, size_t optlen)
{
	int error;

	if (level == RDMA_OPTION_IB)
		return to_errno(unsupported("InfiniBand path records"));
	if (level != RDMA_OPTION_ID)
		return to_errno(-ENOSYS);
	process_lock();
	error = set_option(id_of(cm), optname, optval, optlen);
	process_unlock();
	return to_errno(error);
}
