// SPDX-License-Identifier: BSD-2-Clause
/* cm-transcript listener|caller|calls|lifetimes|xrc|multicast IP: the choice of part, and what all
 * parts use.
 */
#include "transcript.h"

#include <netdb.h>
#include <poll.h>
#include <stdarg.h>

const char *scene = "start";

void note(const char *key, const char *format, ...)
{
	va_list values;

	printf("%s.%s=", scene, key);
	va_start(values, format);
	vprintf(format, values);
	va_end(values);
	putchar('\n');
}

void note_result(const char *key, int result)
{
	note(key, "%s", result ? strerrorname_np(errno) : "ok");
}

void note_event(const struct rdma_cm_event *event)
{
	const char *name = rdma_event_str(event->event) + strlen("RDMA_CM_EVENT_");
	const struct rdma_conn_param *param = &event->param.conn;

	note("event", "%s %d", name, event->status);
	if (param->private_data_len)
		note("data", "%s %u '%.*s'", name, param->private_data_len, param->private_data_len,
		     (const char *)param->private_data);
	if (!param->qp_num)
		return;
	note("responder_resources", "%u", param->responder_resources);
	note("initiator_depth", "%u", param->initiator_depth);
	note("param", "retry %u rnr %u flow %u srq %u", param->retry_count, param->rnr_retry_count,
	     param->flow_control, param->srq);
}

bool is_readable(const struct rdma_event_channel *channel)
{
	return poll(&(struct pollfd){ channel->fd, POLLIN }, 1, 0) == 1;
}

void await_readable(const struct rdma_event_channel *channel)
{
	must(poll(&(struct pollfd){ channel->fd, POLLIN }, 1, PATIENCE_MS) == 1);
}

struct rdma_cm_event *await_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	await_readable(channel);
	must(!rdma_get_cm_event(channel, &event));
	note_event(event);
	return event;
}

void expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event = await_event(channel);

	must(event->event == type);
	must(!rdma_ack_cm_event(event));
}

struct sockaddr_storage address_of(const char *host, unsigned int port)
{
	struct sockaddr_storage address = { 0 };
	struct addrinfo *found;
	char service[8];

	snprintf(service, sizeof(service), "%u", port);
	must(!getaddrinfo(host, service, &(struct addrinfo){ .ai_flags = AI_NUMERICHOST }, &found));
	memcpy(&address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return address;
}

struct rdma_cm_id *new_id(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	must(channel && !rdma_create_id(channel, &id, &scene, RDMA_PS_TCP));
	return id;
}

void free_id(struct rdma_cm_id *id)
{
	struct rdma_event_channel *channel = id->channel;

	rdma_destroy_ep(id);
	rdma_destroy_event_channel(channel);
}

void resolve(struct rdma_cm_id *id, const char *host, unsigned int port)
{
	struct sockaddr_storage peer = address_of(host, port);

	must(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&peer, PATIENCE_MS));
	expect(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	must(!rdma_resolve_route(id, PATIENCE_MS));
	expect(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

struct ibv_qp_init_attr small_qp(void)
{
	return (struct ibv_qp_init_attr){ .cap = { 2, 2, 1, 1 },
					  .qp_type = IBV_QPT_RC,
					  .sq_sig_all = 1 };
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(const char *host);
	} parts[] = {
		{ "listener", play_listener },
		{ "caller", play_caller },
		{ "calls", try_calls },
		{ "lifetimes", try_lifetimes },
		{ "xrc", try_xrc },
		{ "multicast", try_multicast },
	};

	setlinebuf(stdout);
	for (size_t i = 0; argc == 3 && i < COUNT(parts); i++) {
		if (!strcmp(argv[1], parts[i].name)) {
			parts[i].play(argv[2]);
			return 0;
		}
	}
	errx(2, "usage: cm-transcript listener|caller|calls|lifetimes|xrc|multicast IP");
}
