// SPDX-License-Identifier: BSD-2-Clause
/* The sending half of a service QP: address handles, the ring, and what waits for either. */
#include "daemon/base/log.h"
#include "daemon/rdma/service_qp/datagram.h"
#include "daemon/rdma/service_qp/service_private.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SIGNAL_EVERY (SEND_SLOTS / 2)
#define DESTINATIONS_MAX 4096
#define WAITING_MAX 1024
#define WAITING_FOR_SLOT_MAX 256 /* for one destination */
#define WAITING_FOR_HANDLE_MAX 32

/* A RoCE address handle holds the neighbour's MAC address, which can change. */
#define HANDLE_LIFE (60 * SECOND)

/*
 * After a failure a destination is left alone, for twice as long each time in a row: a failed send
 * costs everyone a reset of the QP, and a failed creation costs a worker a second. The upper bound
 * is what a host that has come back may have to wait.
 */
#define BACK_OFF_MIN (250 * MILLISECOND)
#define BACK_OFF_MAX SECOND

/* An address handle, with the job that creates it and later destroys it. */
struct ah_entry {
	struct job job;
	struct service_qp *service;
	struct destination *destination; /* NULL once it has none */
	struct ibv_ah_attr attr;
	struct ibv_ah *ah;
	int error;
	uint32_t gid_generation;
	usec_t renew_at;
	uint64_t used_until; /* the count of sends that must complete before it is destroyed */
	struct ah_entry *next;
};

/* A datagram that waits for an address handle, or for a slot in the send queue. */
struct waiting {
	struct waiting *prev, *next;
	uint32_t qpn;
	size_t size, padding;
	uint8_t data[];
};

struct destination {
	struct service_peer peer; /* the key, so without QPN and MTU */
	struct ah_entry *handle;
	struct ah_entry *making;
	usec_t back_off; /* 0 unless the last attempt failed */
	usec_t retry_at;
	struct waiting *waiting;
	unsigned int waiting_count;
	struct destination *prev, *next; /* in the ready list, if @prev is set */
	UT_hash_handle by_peer;
};

_Static_assert(sizeof(struct service_peer) == (size_t)2 * GID_SIZE + 12, "a key has no padding");

static void handle_submit(struct ah_entry *handle, struct job job)
{
	handle->job = job;
	handle->service->holds++;
	workers_submit(handle->service->loop->workers, &handle->job);
}

static void destroy_run(struct job *job)
{
	ibv_destroy_ah(container_of(job, struct ah_entry, job)->ah);
}

static void destroy_done(struct job *job)
{
	struct ah_entry *handle = container_of(job, struct ah_entry, job);

	service_release(handle->service);
	free(handle);
}

static void destroy_unused_handles(struct sender *sender)
{
	struct ah_entry *retired = sender->retired;
	struct ah_entry *handle, *next;

	sender->retired = NULL;
	LL_FOREACH_SAFE(retired, handle, next) {
		if (handle->used_until > sender->completed)
			LL_PREPEND(sender->retired, handle);
		else
			handle_submit(handle,
				      (struct job){ destroy_run, destroy_done, LANE_DESTRUCTION });
	}
}

/* A destination is in the ready list exactly while it has both a handle and datagrams. */
static void update_ready(struct sender *sender, struct destination *destination)
{
	const bool ready = destination->handle && destination->waiting;

	if (ready && !destination->prev) {
		DL_APPEND(sender->ready, destination);
	} else if (!ready && destination->prev) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list */
		DL_DELETE(sender->ready, destination);
		destination->prev = NULL;
	}
}

static void retire_handle(struct sender *sender, struct destination *destination)
{
	struct ah_entry *handle = destination->handle;

	if (!handle)
		return;
	destination->handle = NULL;
	handle->destination = NULL;
	LL_PREPEND(sender->retired, handle);
	update_ready(sender, destination);
}

static struct waiting *take_waiting(struct sender *sender, struct destination *destination)
{
	struct waiting *datagram = destination->waiting;

	DL_DELETE(destination->waiting, datagram);
	destination->waiting_count--;
	sender->waiting--;
	update_ready(sender, destination);
	return datagram;
}

static void drop_waiting(struct service_qp *service, struct destination *destination)
{
	service->counters.send_dropped += destination->waiting_count;
	while (destination->waiting)
		free(take_waiting(&service->sender, destination));
}

static bool has_room(const struct service_qp *service)
{
	return !service->failed && service->sender.posted - service->sender.completed < SEND_SLOTS;
}

static int post(struct service_qp *service, struct ah_entry *handle, uint32_t qpn, const void *data,
		size_t size, size_t padding)
{
	struct sender *sender = &service->sender;
	const size_t slot = sender->posted % SEND_SLOTS;
	uint8_t *buffer = sender->ring + slot * service->options.max_payload;
	const bool signal = sender->retired || (slot + 1) % SIGNAL_EVERY == 0;
	struct ibv_sge pieces[] = {
		{ (uintptr_t)buffer, (uint32_t)size, service->mr->lkey },
		{ (uintptr_t)sender->zeros, (uint32_t)padding, service->mr->lkey },
	};
	struct ibv_send_wr *bad, request = {
		.wr_id = work_id(service, WORK_IS_SEND | slot),
		.sg_list = pieces,
		.num_sge = padding ? 2 : size > 0,
		.opcode = IBV_WR_SEND,
		.send_flags = signal ? IBV_SEND_SIGNALED : 0,
		.wr.ud = { .ah = handle->ah,
			   .remote_qpn = qpn,
			   .remote_qkey = service->options.qkey },
	};

	memcpy(buffer, data, size);
	if (ibv_post_send(service->qp, &request, &bad)) {
		service->counters.send_dropped++;
		return -ENOBUFS;
	}
	sender->slot_handles[slot] = handle;
	handle->used_until = ++sender->posted;
	service->counters.sent++;
	return 0;
}

void sender_resume(struct service_qp *service)
{
	struct sender *sender = &service->sender;

	while (sender->ready && has_room(service)) {
		struct destination *destination = sender->ready;
		struct waiting *datagram;

		/* Destinations take turns. */
		DL_DELETE(sender->ready, destination);
		DL_APPEND(sender->ready, destination);
		datagram = take_waiting(sender, destination);
		post(service, destination->handle, datagram->qpn, datagram->data, datagram->size,
		     datagram->padding);
		free(datagram);
	}
	destroy_unused_handles(sender);
}

static struct address_text peer_text(const struct service_qp *service,
				     const struct service_peer *peer)
{
	struct address_text text = gid_text(peer->port.gid);

	if (!datagram_is_global(service->port, peer))
		snprintf(text.text, sizeof(text.text), "LID %u", peer->port.lid);
	return text;
}

static void back_off(struct service_qp *service, struct destination *destination)
{
	destination->back_off = MIN(MAX(2 * destination->back_off, BACK_OFF_MIN), BACK_OFF_MAX);
	destination->retry_at = loop_now(service->loop) + destination->back_off;
}

void sender_completed(struct service_qp *service, unsigned int slot, enum ibv_wc_status status)
{
	struct sender *sender = &service->sender;
	struct destination *destination = sender->slot_handles[slot]->destination;

	sender->completed += (slot - sender->completed) % SEND_SLOTS + 1;
	if (status == IBV_WC_SUCCESS)
		return;
	service->counters.send_dropped++;
	if (status == IBV_WC_WR_FLUSH_ERR || !destination)
		return;
	log_warn("a datagram from %s port %u to %s could not be sent (%s); "
		 "the route or address may be gone, or a firewall may refuse it",
		 service->port->device->name, service->port->number,
		 peer_text(service, &destination->peer).text, ibv_wc_status_str(status));
	back_off(service, destination);
	drop_waiting(service, destination);
	retire_handle(sender, destination);
}

static const char *likely_cause(const struct service_qp *service, const struct ah_entry *handle)
{
	if (service->port->is_ethernet && !handle->attr.is_global)
		return "a LID alone is no address on RoCE";
	if (handle->error == ETIMEDOUT || handle->error == EHOSTUNREACH)
		return "it does not answer ARP or neighbour discovery";
	if (handle->error == ENETUNREACH)
		return "there is no route to it";
	return "the driver refused the address";
}

static void note_unreachable(struct service_qp *service, struct destination *destination,
			     const struct ah_entry *handle)
{
	const struct service_peer *peer = &destination->peer;

	back_off(service, destination);
	drop_waiting(service, destination);
	log_debug("%s port %u (GID %s) cannot reach %s (%s): %s", service->port->device->name,
		  service->port->number, gid_text(peer->local_gid).text,
		  peer_text(service, peer).text, strerror(handle->error),
		  likely_cause(service, handle));
}

static void make_run(struct job *job)
{
	struct ah_entry *handle = container_of(job, struct ah_entry, job);

	if (handle->error)
		return;
	handle->ah = ibv_create_ah(handle->service->pd, &handle->attr);
	if (!handle->ah)
		handle->error = errno ? errno : EINVAL;
}

static void make_done(struct job *job)
{
	struct ah_entry *handle = container_of(job, struct ah_entry, job);
	struct destination *destination = handle->destination;
	struct service_qp *service = handle->service;
	struct sender *sender = &service->sender;

	if (destination)
		destination->making = NULL;
	if (!handle->ah) {
		if (destination && !destination->handle)
			note_unreachable(service, destination, handle);
		free(handle);
	} else if (destination) {
		retire_handle(sender, destination);
		destination->handle = handle;
		destination->back_off = 0;
		handle->renew_at = loop_now(service->loop) + HANDLE_LIFE;
		update_ready(sender, destination);
		sender_resume(service);
	} else {
		LL_PREPEND(sender->retired, handle);
	}
	service_release(service);
}

static bool find_local_gid(struct port *port, const struct service_peer *peer, uint8_t *index)
{
	struct port_address local = { .fabric = peer->port.fabric };
	struct fault fault;

	memcpy(local.gid, peer->local_gid, GID_SIZE);
	return !port_find_gid(port, &local, index, &fault);
}

static void make_handle(struct service_qp *service, struct destination *destination)
{
	const struct service_peer *peer = &destination->peer;
	struct ah_entry *handle = calloc(1, sizeof(*handle));
	bool is_first;

	if (!handle)
		return;
	handle->service = service;
	handle->destination = destination;
	handle->attr.dlid = peer->port.lid;
	handle->attr.sl = service->options.sl;
	handle->attr.port_num = service->port->number;
	if (datagram_is_global(service->port, peer)) {
		handle->attr.is_global = 1;
		handle->attr.grh.hop_limit = service->options.hop_limit;
		handle->attr.grh.traffic_class = service->options.traffic_class;
		memcpy(handle->attr.grh.dgid.raw, peer->port.gid, GID_SIZE);
		if (!find_local_gid(service->port, peer, &handle->attr.grh.sgid_index))
			handle->error = EADDRNOTAVAIL;
	}
	handle->gid_generation = service->port->gid_generation;
	destination->making = handle;
	/*
	 * Retries and renewals may each wait a second for ARP, so they keep out of new peers' way.
	 */
	is_first = !destination->back_off && !destination->handle;
	handle_submit(handle, (struct job){ make_run, make_done,
					    is_first ? LANE_AH_CREATION : LANE_AH_RETRIES });
}

static bool source_has_moved(struct port *port, struct ah_entry *handle)
{
	uint8_t index = handle->attr.grh.sgid_index;

	if (!handle->attr.is_global || handle->gid_generation == port->gid_generation)
		return false;
	handle->gid_generation = port->gid_generation;
	return !find_local_gid(port, &handle->destination->peer, &index) ||
	       index != handle->attr.grh.sgid_index;
}

/* Returns false if the destination has no handle and none is on its way. */
static bool provide_handle(struct service_qp *service, struct destination *destination)
{
	const usec_t now = loop_now(service->loop);
	struct ah_entry *handle;

	if (destination->handle && source_has_moved(service->port, destination->handle))
		retire_handle(&service->sender, destination);
	handle = destination->handle;
	if (destination->making)
		return true;
	if (!handle && now >= destination->retry_at)
		make_handle(service, destination);
	if (handle && service->port->is_ethernet && now >= handle->renew_at) {
		handle->renew_at = now + HANDLE_LIFE;
		make_handle(service, destination);
	}
	return handle || destination->making;
}

static void destination_free(struct service_qp *service, struct destination *destination)
{
	struct ah_entry *making = destination->making;

	if (making && workers_cancel(service->loop->workers, &making->job)) {
		free(making);
		service_release(service);
	} else if (making) {
		making->destination = NULL;
	}
	drop_waiting(service, destination);
	retire_handle(&service->sender, destination);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference,clang-analyzer-unix.Malloc) */
	table_remove(service->sender.destinations, by_peer, destination);
	free(destination);
}

static struct destination *destination_for(struct service_qp *service,
					   const struct service_peer *to)
{
	struct sender *sender = &service->sender;
	struct service_peer key = *to;
	struct destination *destination;

	key.qpn = 0;
	key.port.mtu = 0;
	destination = table_find(sender->destinations, by_peer, &key);
	if (destination)
		return destination;
	if (HASH_CNT(by_peer, sender->destinations) >= DESTINATIONS_MAX)
		destination_free(service, sender->destinations); /* the oldest */
	destination = calloc(1, sizeof(*destination));
	if (!destination)
		return NULL;
	destination->peer = key;
	if (table_add(sender->destinations, by_peer, peer, destination))
		return destination;
	free(destination);
	return NULL;
}

static bool keep_waiting(struct sender *sender, struct destination *destination, uint32_t qpn,
			 const void *data, size_t size, size_t padding)
{
	const unsigned int most =
		destination->handle ? WAITING_FOR_SLOT_MAX : WAITING_FOR_HANDLE_MAX;
	struct waiting *datagram;

	/* Each destination may keep one, so that dead ones cannot lock the others out. */
	if (destination->waiting_count >= (sender->waiting < WAITING_MAX ? most : 1))
		return false;
	datagram = malloc(sizeof(*datagram) + size);
	if (!datagram)
		return false;
	datagram->qpn = qpn;
	datagram->size = size;
	datagram->padding = padding;
	memcpy(datagram->data, data, size);
	DL_APPEND(destination->waiting, datagram);
	destination->waiting_count++;
	sender->waiting++;
	update_ready(sender, destination);
	return true;
}

int service_qp_send_padded(struct service_qp *service, const struct service_peer *to,
			   const void *data, size_t size, size_t padded)
{
	const size_t padding = padded > size ? padded - size : 0;
	struct destination *destination;

	if (size > service_qp_max_payload(service) || padded > mtu_bytes(service->port->mtu))
		return -EMSGSIZE;
	destination = destination_for(service, to);
	if (destination && provide_handle(service, destination)) {
		if (destination->handle && !destination->waiting && has_room(service))
			return post(service, destination->handle, to->qpn, data, size, padding);
		if (keep_waiting(&service->sender, destination, to->qpn, data, size, padding))
			return 0;
	}
	service->counters.send_dropped++;
	return -ENOBUFS;
}

int service_qp_send(struct service_qp *service, const struct service_peer *to, const void *data,
		    size_t size)
{
	return service_qp_send_padded(service, to, data, size, 0);
}

void sender_close(struct service_qp *service)
{
	struct destination *destination, *next;

	HASH_ITER(by_peer, service->sender.destinations, destination, next) {
		destination_free(service, destination);
	}
}

void sender_destroy_handles(struct sender *sender)
{
	struct ah_entry *handle, *next;

	LL_FOREACH_SAFE(sender->retired, handle, next) {
		ibv_destroy_ah(handle->ah);
		free(handle);
	}
}
