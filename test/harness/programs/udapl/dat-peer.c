// SPDX-License-Identifier: BSD-2-Clause
/*
 * An application of the real uDAPL library with one endpoint, which reports its events as JSON.
 *
 *   dat-peer PROVIDER QUALIFIER DATA accept | reject | IPV4 | lid/LID/QPN
 *
 * DATA goes with its request, accept or reject. A line of input makes it disconnect.
 */
#include <arpa/inet.h>
#include <dat2/udat.h>
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUEUE 16
#define DEPTH 4
#define WAIT_US 20000
#define QP_TYPE_UD 4

#define CHECK(call)                                             \
	do {                                                    \
		const DAT_RETURN status_ = (call);              \
		if (status_ != DAT_SUCCESS)                     \
			errx(1, "%s gave %#x", #call, status_); \
	} while (0)

static DAT_IA_HANDLE adapter;
static DAT_EVD_HANDLE events;
static DAT_EP_HANDLE endpoint;
static char *data;

static void open_endpoint(char *provider)
{
	DAT_EP_ATTR attributes = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_rdma_size = 4096,
		.max_recv_dtos = 1,
		.max_request_dtos = 1,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = DEPTH,
		.max_rdma_read_out = DEPTH,
	};
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL, completions;
	DAT_PZ_HANDLE zone;

	CHECK(dat_ia_open(provider, QUEUE, &async, &adapter));
	CHECK(dat_pz_create(adapter, &zone));
	CHECK(dat_evd_create(adapter, QUEUE, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG,
			     &events));
	CHECK(dat_evd_create(adapter, QUEUE, NULL, DAT_EVD_DTO_FLAG, &completions));
	CHECK(dat_ep_create(adapter, zone, completions, completions, events, &attributes,
			    &endpoint));
}

/* A ucm address lies over a sockaddr_in6: the LID is its port, and the QP its flow label. */
static void listen_on(DAT_CONN_QUAL qualifier)
{
	struct sockaddr_in6 address = { 0 };
	DAT_PSP_HANDLE listener;
	DAT_EVD_HANDLE async;
	DAT_IA_ATTR attributes;

	CHECK(dat_psp_create(adapter, qualifier, events, DAT_PSP_CONSUMER_FLAG, &listener));
	CHECK(dat_ia_query(adapter, &async, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
	if (attributes.ia_address_ptr->sa_family == AF_INET6)
		memcpy(&address, attributes.ia_address_ptr, sizeof(address));
	printf("{\"event\": \"listening\", \"ucm_address\": \"lid/%u/%u\"}\n",
	       ntohs(address.sin6_port), ntohl(address.sin6_flowinfo));
}

static void connect_to(char *host, DAT_CONN_QUAL qualifier)
{
	union {
		struct sockaddr any;
		struct sockaddr_in ip;
		struct sockaddr_in6 ucm;
	} address = { .ucm.sin6_family = AF_INET };

	if (inet_pton(AF_INET, host, &address.ip.sin_addr) != 1) {
		address.ucm.sin6_family = AF_INET6;
		address.ucm.sin6_port = htons((uint16_t)strtoul(host + strlen("lid/"), &host, 10));
		address.ucm.sin6_flowinfo = htonl((uint32_t)strtoul(host + 1, NULL, 10));
		address.ucm.sin6_scope_id = htonl(QP_TYPE_UD);
	}
	CHECK(dat_ep_connect(endpoint, &address.any, qualifier, DAT_TIMEOUT_INFINITE,
			     (DAT_COUNT)strlen(data), data, DAT_QOS_BEST_EFFORT,
			     DAT_CONNECT_DEFAULT_FLAG));
}

static void report(const char *event, const unsigned char *bytes, DAT_COUNT size)
{
	DAT_EP_PARAM now;

	CHECK(dat_ep_query(endpoint, DAT_EP_FIELD_ALL, &now));
	printf("{\"event\": \"%s\", \"rd_out\": %d, \"data\": \"", event,
	       now.ep_attr.max_rdma_read_out);
	for (DAT_COUNT i = 0; bytes && i < size; i++)
		printf("%02x", bytes[i]);
	puts("\"}");
}

static void answer(DAT_CR_HANDLE request, const char *decision)
{
	DAT_CR_PARAM asked;

	CHECK(dat_cr_query(request, DAT_CR_FIELD_ALL, &asked));
	report("request", asked.private_data, asked.private_data_size);
	if (!strcmp(decision, "accept"))
		CHECK(dat_cr_accept(request, endpoint, (DAT_COUNT)strlen(data), data));
	else
		CHECK(dat_cr_reject(request, (DAT_COUNT)strlen(data), data));
}

static const char *name_of(DAT_EVENT_NUMBER number)
{
	static const char *const names[] = {
		"established",	"peer_rejected", "non_peer_rejected", "accept_error",
		"disconnected", "broken",	 "timed_out",	      "unreachable",
	};
	const size_t index = (size_t)number - DAT_CONNECTION_EVENT_ESTABLISHED;

	return index < sizeof(names) / sizeof(*names) ? names[index] : "other";
}

static void take_event(const char *decision)
{
	const DAT_CONNECTION_EVENT_DATA *news;
	DAT_EVENT event;
	DAT_COUNT more;

	if (dat_evd_wait(events, WAIT_US, 1, &event, &more) != DAT_SUCCESS)
		return;
	news = &event.event_data.connect_event_data;
	if (event.event_number == DAT_CONNECTION_REQUEST_EVENT)
		answer(event.event_data.cr_arrival_event_data.cr_handle, decision);
	else
		report(name_of(event.event_number), news->private_data, news->private_data_size);
}

int main(int argc, char **argv)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	DAT_CONN_QUAL qualifier;
	char line[16];

	if (argc != 5)
		errx(2, "usage: dat-peer PROVIDER QUALIFIER DATA accept|reject|ADDRESS");
	setvbuf(stdout, NULL, _IOLBF, 0);
	qualifier = strtoul(argv[2], NULL, 10);
	data = argv[3];
	open_endpoint(argv[1]);
	if (!strcmp(argv[4], "accept") || !strcmp(argv[4], "reject"))
		listen_on(qualifier);
	else
		connect_to(argv[4], qualifier);
	for (;;) {
		take_event(argv[4]);
		if (poll(&input, 1, 0) <= 0)
			continue;
		if (read(STDIN_FILENO, line, sizeof(line)) <= 0)
			return 0;
		CHECK(dat_ep_disconnect(endpoint, DAT_CLOSE_ABRUPT_FLAG));
	}
}
