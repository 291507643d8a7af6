// SPDX-License-Identifier: BSD-2-Clause
/* Single calls and their errors, on one host. */
#include <arpa/inet.h>
#include <fcntl.h>

#include "transcript.h"

static int bind_to(struct rdma_cm_id *id, const char *host, unsigned int port)
{
	struct sockaddr_storage address = address_of(host, port);

	return rdma_bind_addr(id, (struct sockaddr *)&address);
}

static void try_bind(const char *key, const char *host, unsigned int port, int ipv6_only)
{
	struct rdma_cm_id *id = new_id();

	if (ipv6_only)
		must(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &ipv6_only,
				      sizeof(ipv6_only)));
	note_result(key, bind_to(id, host, port));
	free_id(id);
}

static void try_binding(const char *host)
{
	struct rdma_cm_id *any = new_id(), *bound = new_id();
	struct ibv_context **devices = rdma_get_devices(NULL);
	unsigned int port;

	scene = "bind";
	must(!bind_to(any, "0.0.0.0", 0) && !any->verbs);
	port = ntohs(rdma_get_src_port(any));
	must(port);
	note_result("twice", bind_to(any, "0.0.0.0", 0));
	try_bind("taken", "0.0.0.0", port, false);
	try_bind("taken_by_wildcard", host, port, false);
	try_bind("both_families", "::", port, false);
	try_bind("ipv6_only", "::", port, true);
	free_id(any);
	try_bind("freed", "0.0.0.0", port, false);
	try_bind("foreign", "192.0.2.99", 0, false);

	must(!bind_to(bound, host, 0) && devices);
	must(bound->verbs == devices[0] && bound->port_num == 1);
	rdma_free_devices(devices);
	free_id(bound);
}

static void try_channels(const char *host)
{
	struct sockaddr_storage peer = address_of(host, 1);
	struct rdma_event_channel *second = rdma_create_event_channel();
	struct rdma_cm_id *id = new_id();
	struct rdma_event_channel *first = id->channel;
	struct ibv_qp_init_attr attr = small_qp();
	struct rdma_cm_event *event;

	scene = "channel";
	must(second && !fcntl(first->fd, F_SETFL, O_NONBLOCK) && !is_readable(first));
	note_result("empty", rdma_get_cm_event(first, &event));
	must(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&peer, PATIENCE_MS));
	await_readable(first);
	must(!rdma_migrate_id(id, second) && !is_readable(first) && is_readable(second));
	expect(second, RDMA_CM_EVENT_ADDR_RESOLVED);
	must(!is_readable(second));

	scene = "synchronous";
	must(!rdma_migrate_id(id, NULL) && !rdma_resolve_route(id, PATIENCE_MS));
	note_event(id->event);
	must(!rdma_create_qp(id, NULL, &attr));
	note_result("connect", rdma_connect(id, NULL));
	note_event(id->event);
	rdma_destroy_ep(id);
	rdma_destroy_event_channel(first);
	rdma_destroy_event_channel(second);
}

static void try_misuse(void)
{
	struct rdma_cm_id *id = new_id(), *request;
	int value = 0;

	scene = "too_early";
	note_result("reject", rdma_reject(id, NULL, 0));
	note_result("establish", rdma_establish(id));
	note_result("notify", rdma_notify(id, IBV_EVENT_COMM_EST));
	note_result("get_request", rdma_get_request(id, &request));

	scene = "option";
	note_result("size", rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &value, 4));
	note_result("name", rdma_set_option(id, RDMA_OPTION_ID, 99, &value, sizeof(value)));
	note_result("reuse", rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR,
					     &(int){ 1 }, sizeof(int)));
	free_id(id);
}

static void try_unsupported(void)
{
	const struct rdma_addrinfo hints = { .ai_family = AF_IB };
	struct rdma_addrinfo *info = NULL;
	struct rdma_cm_id *id;

	scene = "unsupported";
	note_result("family", rdma_getaddrinfo(NULL, NULL, &hints, &info));
	rdma_freeaddrinfo(info);
	note_result("datagrams",
		    rdma_create_id(NULL, &id, NULL, RDMA_PS_UDP) ?: rdma_destroy_id(id));
}

void try_calls(const char *host)
{
	try_binding(host);
	try_channels(host);
	try_misuse();
	try_unsupported();
}

/* The CQ that is made for an XRC SRQ must outlast the QP, and go with the SRQ. */
void try_xrc(const char *host)
{
	struct ibv_qp_init_attr qp = { .qp_type = IBV_QPT_XRC_RECV };
	struct ibv_srq_init_attr srq = { .attr = { 2, 1 } };
	struct rdma_cm_id *id;

	scene = "xrc";
	must(!rdma_create_id(NULL, &id, NULL, RDMA_PS_IB) && !bind_to(id, host, 0));
	id->qp_type = qp.qp_type;
	must(!rdma_create_srq(id, NULL, &srq) && !rdma_create_qp(id, NULL, &qp));
	rdma_destroy_qp(id);
	note("has_cq", "%d", id->recv_cq != NULL);
	rdma_destroy_srq(id);
	note("has_cq", "%d", id->recv_cq != NULL);
	must(!rdma_destroy_id(id));
}

/* Joins from a wildcard, leaves before the event is read, and destroys a joined QP through verbs.
 */
void try_multicast(const char *host)
{
	struct sockaddr_storage group = address_of(host, 0);
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_UD };
	struct rdma_cm_event *event;
	char text[INET_ADDRSTRLEN];
	struct rdma_cm_id *id;

	scene = "multicast";
	must(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_UDP) &&
	     !bind_to(id, "0.0.0.0", 0));
	must(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&group, PATIENCE_MS));
	expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	note("source", "%s",
	     inet_ntop(AF_INET, &id->route.addr.src_sin.sin_addr, text, sizeof(text)));
	must(attr.send_cq = attr.recv_cq = ibv_create_cq(id->verbs, 2, NULL, NULL, 0));
	must(!rdma_create_qp(id, NULL, &attr));

	must(!rdma_join_multicast(id, (struct sockaddr *)&group, NULL));
	await_readable(channel);
	must(!rdma_leave_multicast(id, (struct sockaddr *)&group));
	note("event_stays", "%d", is_readable(channel));

	must(!rdma_join_multicast(id, (struct sockaddr *)&group, NULL));
	await_readable(channel);
	must(!rdma_get_cm_event(channel, &event));
	must(!ibv_detach_mcast(id->qp, &event->param.ud.ah_attr.grh.dgid,
			       event->param.ud.ah_attr.dlid));
	must(!rdma_ack_cm_event(event) && !ibv_destroy_qp(id->qp));
	/* Whatever touches it from now on will crash. */
	id->qp = (struct ibv_qp *)1; /* NOLINT(performance-no-int-to-ptr) */
	note_result("destroy", rdma_destroy_id(id));
}
