// SPDX-License-Identifier: BSD-2-Clause
/* Parsing hosts and addresses, and looking names up off the caller's thread. */
#include "lib/conn/host.h"

#include <ctype.h>
#include <netdb.h>

#include "proto/base/transport.h"

/* Returns 0 or getaddrinfo()'s error. */
static int find_addresses(struct host *host, int flags)
{
	const struct addrinfo hints = { .ai_flags = flags, .ai_socktype = SOCK_STREAM };
	struct addrinfo *list;
	const int error = getaddrinfo(host->name, NULL, &hints, &list);

	if (error)
		return error;
	for (const struct addrinfo *info = list; info && host->count < IPC_ADDRESSES_MAX;
	     info = info->ai_next) {
		if (address_from_socket(&host->addresses[host->count], info->ai_addr))
			host->addresses[host->count++].port = host->port;
	}
	freeaddrinfo(list);
	return host->count ? 0 : EAI_NONAME;
}

static int fail_host(const char *text, const char *problem)
{
	const int error = fail(INVALID, "\"%.80s\" is not a valid host: %s", text, problem);

	text_make_printable(last_fault()->text);
	return error;
}

static int parse_port(struct host *host, const char *text, const char *digits)
{
	char *end;
	const unsigned long port = strtoul(digits, &end, 10);

	if (!isdigit((unsigned char)*digits) || *end || !port || port > UINT16_MAX)
		return fail_host(text, "the port must be a number from 1 to 65535");
	host->port = (uint16_t)port;
	return 0;
}

static int split_host(struct host *host, const char *text)
{
	const char *name = text;
	const char *end = strchrnul(text, ':');
	const char *rest = end;

	if (*text == '[') {
		name++;
		end = strchr(name, ']');
		if (!end || (end[1] && end[1] != ':'))
			return fail_host(text, "write [ADDRESS] or [ADDRESS]:PORT");
		rest = end + 1;
	} else if (*end && strchr(end + 1, ':')) {
		rest = end = strchr(text, '\0');
	}
	if (end == name || end - name > HOST_TEXT_MAX)
		return fail_host(text, end == name ? "the name is empty" : "the name is too long");
	memcpy(host->name, name, (size_t)(end - name));
	return *rest ? parse_port(host, text, rest + 1) : 0;
}

int host_parse(struct host *host, const char *text)
{
	int error;

	memset(host, 0, sizeof(*host));
	error = address_parse_fabric(&host->addresses[0], text);
	if (!error) {
		host->count = 1;
		return 0;
	}
	if (error != -ENOENT)
		return fail_host(text, "write gid/GID/QPN or lid/LID/QPN");
	error = split_host(host, text);
	if (error)
		return error;
	if (find_addresses(host, AI_NUMERICHOST) && (*text == '[' || strchr(host->name, ':')))
		return fail_host(text, "that is not an IPv6 address");
	return 0;
}

int ip_parse(struct address *address, const char *text, const char *what)
{
	struct host host;

	if (!text)
		return 0;
	if (host_parse(&host, text) || !host.count || host.port ||
	    host.addresses[0].kind != ADDRESS_IP)
		return fail(INVALID, "%s must be a numeric IP address, without a port", what);
	*address = host.addresses[0];
	return 0;
}

int route_from_options(struct ipc_route *route, const struct qplink_resolve_options *options)
{
	if ((unsigned int)options->transport >= TRANSPORT_COUNT)
		return fail(INVALID, "there is no transport %d", options->transport);
	if (options->port_num > UINT8_MAX)
		return fail(INVALID, "port_num is %u, but cannot be above 255", options->port_num);
	route->transport = options->transport;
	route->port_num = (uint8_t)options->port_num;
	if (name_read(route->device, sizeof(route->device), options->device, "a device's name"))
		return last_error();
	return ip_parse(&route->source, options->source, "the source");
}

/* A name server can take half a minute, so this may outlast its owner and even the context. */
struct name_lookup {
	struct job job;
	struct host result; /* the worker's own copy */
	int error;	    /* getaddrinfo()'s */

	struct host *host; /* NULL once the lookup has been abandoned */
	struct handle *owner;
	void (*found)(struct handle *owner, const struct fault *fault);
};

static void run_lookup(struct job *job)
{
	struct name_lookup *lookup = container_of(job, struct name_lookup, job);

	lookup->error = find_addresses(&lookup->result, 0);
}

static void lookup_done(struct job *job)
{
	struct name_lookup *lookup = container_of(job, struct name_lookup, job);
	struct fault fault;

	if (lookup->error)
		fault_set(&fault, QPLINK_REASON_UNKNOWN_HOST,
			  "cannot resolve %s: %s; check the name, or give an address",
			  lookup->result.name, gai_strerror(lookup->error));
	if (lookup->host) {
		*lookup->host = lookup->result;
		lookup->found(lookup->owner, lookup->error ? &fault : NULL);
	}
	free(lookup);
}

int host_look_up(struct host *host, struct handle *owner,
		 void (*found)(struct handle *owner, const struct fault *fault))
{
	struct name_lookup *lookup = malloc(sizeof(*lookup));

	if (!lookup)
		return fail_no_memory();
	*lookup = (struct name_lookup){
		.job = { .run = run_lookup, .done = lookup_done, .lane_key = LANE_NAME },
		.result = *host,
		.host = host,
		.owner = owner,
		.found = found,
	};
	host->lookup = lookup;
	workers_submit(owner->context->workers, &lookup->job);
	return 0;
}

void host_cancel(struct host *host)
{
	struct name_lookup *lookup = host->lookup;

	if (!lookup)
		return;
	host->lookup = NULL;
	lookup->host = NULL;
	if (workers_cancel(lookup->owner->context->workers, &lookup->job))
		free(lookup);
}

void host_explain_timeout(const struct host *host, struct fault *fault)
{
	fault_set(fault, QPLINK_REASON_UNKNOWN_HOST,
		  "cannot resolve %s: no name server answered in time", host->name);
}
