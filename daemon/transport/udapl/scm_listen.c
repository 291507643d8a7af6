// SPDX-License-Identifier: BSD-2-Clause
/* The TCP port that scm opens for each listener that takes uDAPL callers. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/base/acceptor.h"
#include "daemon/transport/udapl/scm.h"

struct scm_listener {
	struct scm *scm;
	const struct ipc_listen *options;
	uint16_t qualifier;
	struct acceptor *acceptor;
	struct scm_listener *prev, *next;
};

static void on_accept(void *arg, int fd, const struct address *from)
{
	const struct scm_listener *listener = arg;

	scm_take_socket(listener->scm, fd, from, listener->qualifier);
}

int scm_check_port(uint16_t qualifier, struct fault *fault)
{
	if (udapl_tcp_port(qualifier))
		return 0;
	return fault_set(fault, QPLINK_REASON_INVALID,
			 "scm would need TCP port 0 for that qualifier; pick another");
}

static int listen_addresses(const struct settings *settings, const struct ipc_listen *options,
			    struct address_list *ipv4, struct fault *fault)
{
	const struct address_list own = { 1, { options->address } };
	const struct address_list *named = options->address.kind ? &own : &settings->network.listen;

	*ipv4 = (struct address_list){ !named->count,
				       { { .bytes = { [10] = 0xff, 0xff }, .kind = ADDRESS_IP } } };
	for (uint32_t i = 0; i < named->count; i++)
		if (gid_is_ipv4(named->items[i].bytes))
			ipv4->items[ipv4->count++] = named->items[i];
	if (ipv4->count)
		return 0;
	return fault_set(fault, QPLINK_REASON_INVALID, "scm runs over IPv4 only, but %s is %s",
			 options->address.kind ? "the listener's address" : "network.listen",
			 address_text(named->items).text);
}

static int explain_bind(uint16_t port, int error, struct fault *fault)
{
	if (error == EADDRINUSE)
		return fault_set(fault, QPLINK_REASON_SERVICE_TAKEN,
				 "scm needs TCP port %u, which another socket has; "
				 "stop its program, or pick another qualifier",
				 port);
	return fault_set(fault, error == EACCES ? QPLINK_REASON_DENIED : QPLINK_REASON_NO_RESOURCES,
			 "scm cannot listen on TCP port %u: %s", port, strerror(error));
}

int scm_listen(struct transport *transport, const struct ipc_listen *options, struct fault *fault)
{
	const struct settings *settings = transport->shared->settings;
	struct scm_listener *listener;
	struct address_list addresses;
	uint16_t qualifier;
	int error;

	if (!options->udapl)
		return 0;
	qualifier = udapl_qualifier(options->service, fault);
	if (!qualifier || udapl_check_policy(settings, NULL, fault) ||
	    scm_check_port(qualifier, fault) ||
	    listen_addresses(settings, options, &addresses, fault))
		return -reason_errno(fault->reason);
	listener = calloc(1, sizeof(*listener));
	if (!listener)
		return fault_no_memory(fault);
	listener->scm = scm_of(transport);
	listener->options = options;
	listener->qualifier = qualifier;
	listener->acceptor = acceptor_new_tcp(transport->shared->loop, &addresses,
					      udapl_tcp_port(qualifier), on_accept, listener);
	if (!listener->acceptor) {
		error = explain_bind(udapl_tcp_port(qualifier), errno, fault);
		free(listener);
		return error;
	}
	DL_APPEND(scm_of(transport)->listeners, listener);
	return 0;
}

void scm_unlisten(struct transport *transport, const struct ipc_listen *options)
{
	struct scm_listener *listener;

	DL_SEARCH_SCALAR(scm_of(transport)->listeners, listener, options, options);
	if (!listener)
		return;
	DL_DELETE(scm_of(transport)->listeners, listener);
	acceptor_free(listener->acceptor);
	free(listener);
}
