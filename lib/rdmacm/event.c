// SPDX-License-Identifier: BSD-2-Clause
/* Hands events to the program, by rdma_get_cm_event() or as the result of a synchronous call. */
#include <unistd.h>

#include "lib/rdmacm/id.h"

/* This thread has started something that libqplink may be holding back to share a packet. */
static _Thread_local bool in_burst;

/* A thread that only reads events must leave the bursts of the others alone. */
static void end_burst(void)
{
	if (in_burst)
		qplink_flush(process_context());
	in_burst = false;
}

struct event *event_post(struct id *id, enum rdma_cm_event_type type, int status)
{
	struct event *event = calloc(1, sizeof(*event));

	if (!event) {
		warn_once(QPLINK_REASON_NO_RESOURCES, "an event was lost for lack of memory");
		return NULL;
	}
	event->cm = (struct rdma_cm_event){ .id = &id->cm, .event = type, .status = status };
	event->owner = id;
	id->queued++;
	channel_append(channel_of(id), event);
	return event;
}

/*
 * Programs destroy a channel under the thread that reads it, and end the process if that read
 * fails. With the kernel it stays blocked, so it does here, even if it comes a moment too late.
 */
static _Noreturn void block_for_ever(void)
{
	process_unlock();
	for (;;)
		pause();
}

static struct event *take_first(struct cm_channel *channel)
{
	struct event *event = channel->events;
	struct id *id = id_of(event->cm.id);

	channel_remove(channel, event);
	id->queued--;
	id->unread_request = NULL;
	event->owner->unacked++;
	return event;
}

static int take(const struct rdma_event_channel *address, struct event **result, bool *is_last)
{
	struct cm_channel *channel;
	int error = 0;

	process_lock();
	while (!error) {
		channel = channel_find(address);
		if (!channel)
			block_for_ever();
		if (channel->events)
			break;
		end_burst();
		error = channel_wait(channel);
	}
	if (!error) {
		*result = take_first(channel);
		*is_last = !channel->events;
	}
	process_unlock();
	return error;
}

/* A request inherits what its listener has by now. Without a channel for it, it is refused. */
static bool hand_over_request(struct event *event)
{
	struct id *id = id_of(event->cm.id);
	int error = 0;

	process_lock();
	id->cm.context = event->owner->cm.context;
	if (event->owner->synchronous)
		error = id_migrate(id, NULL);
	if (error) {
		warn_once(QPLINK_REASON_NO_RESOURCES, "a request was refused: out of descriptors");
		id_free(id);
	}
	process_unlock();
	return !error;
}

static bool hand_over_response(struct event *event)
{
	const int error = complete_connect(id_of(event->cm.id));

	in_burst = true;
	event->cm.event = error ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
	event->cm.status = error;
	return error != -ECANCELED; /* another event says why */
}

/*
 * A program may destroy its QP without telling us, so QPs move only here and in the other calls in
 * which librdmacm moves them. Returns false if the event is not to be shown after all.
 */
static bool hand_over(struct event *event)
{
	switch (event->cm.event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return hand_over_request(event);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return !event->cm.id->qp || hand_over_response(event);
	case RDMA_CM_EVENT_REJECTED:
		qp_flush(id_of(event->cm.id));
		return true;
	default:
		return true;
	}
}

int our_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **result)
{
	struct event *event;
	bool is_last;

	if (!channel || !result)
		return to_errno(-EINVAL);
	for (;;) {
		const int error = take(channel, &event, &is_last);

		if (error)
			return to_errno(error);
		if (hand_over(event))
			break;
		our_ack_cm_event(&event->cm);
	}
	/* The confirmations of a burst share a packet, which must not wait for more. */
	if (is_last && event->cm.event == RDMA_CM_EVENT_ESTABLISHED)
		end_burst();
	*result = &event->cm;
	return 0;
}

int our_ack_cm_event(struct rdma_cm_event *cm)
{
	struct event *event = (struct event *)cm;

	if (!event)
		return to_errno(-EINVAL);
	process_lock();
	if (!--event->owner->unacked)
		process_signal_ack();
	process_unlock();
	free(event);
	return 0;
}

static int error_of(const struct rdma_cm_event *event)
{
	/* A positive status is a reason of the InfiniBand specification. */
	return event->status > 0 ? -ECONNREFUSED : event->status;
}

int finish_call(struct id *id, int error)
{
	in_burst = true;
	if (error || !id->synchronous)
		return to_errno(error);
	if (id->cm.event)
		our_ack_cm_event(id->cm.event);
	id->cm.event = NULL;
	if (our_get_cm_event(id->cm.channel, &id->cm.event))
		return -1;
	return to_errno(error_of(id->cm.event));
}

int our_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **result)
{
	struct id *listener = id_of(listen), *id;
	struct ibv_qp_init_attr attr;
	struct rdma_cm_event *event;
	int error;

	if (!listener->synchronous || !listener->listener)
		return to_errno(-EINVAL);
	if (our_get_cm_event(listen->channel, &event))
		return -1;
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
		error = error_of(event) ?: -ENODEV;
		our_ack_cm_event(event);
		return to_errno(error);
	}

	/* The new id keeps the event, which must not hold up the listener's destruction. */
	id = id_of(event->id);
	process_lock();
	((struct event *)event)->owner = id;
	id->unacked++;
	listener->unacked--;
	process_signal_ack();
	process_unlock();
	id->cm.event = event;

	if (listener->request_qp) {
		attr = *listener->request_qp;
		if (our_create_qp(&id->cm, listen->pd, &attr)) {
			error = -errno;
			our_destroy_id(&id->cm);
			return to_errno(error);
		}
	}
	*result = &id->cm;
	return 0;
}

const char *rdma_event_str(enum rdma_cm_event_type event)
{
#define NAME(name) [RDMA_CM_EVENT_##name] = "RDMA_CM_EVENT_" #name
	static const char *const names[] = {
		NAME(ADDR_RESOLVED),  NAME(ADDR_ERROR),	     NAME(ROUTE_RESOLVED),
		NAME(ROUTE_ERROR),    NAME(CONNECT_REQUEST), NAME(CONNECT_RESPONSE),
		NAME(CONNECT_ERROR),  NAME(UNREACHABLE),     NAME(REJECTED),
		NAME(ESTABLISHED),    NAME(DISCONNECTED),    NAME(DEVICE_REMOVAL),
		NAME(MULTICAST_JOIN), NAME(MULTICAST_ERROR), NAME(ADDR_CHANGE),
		NAME(TIMEWAIT_EXIT),
	};
#undef NAME

	return (size_t)event < sizeof(names) / sizeof(*names) ? names[event] : "UNKNOWN EVENT";
}
