// SPDX-License-Identifier: BSD-2-Clause
/* Gives names to listeners, and finds the service that a caller means. */
#include "daemon/conn/service_name.h"

#include <stdlib.h>

#include "daemon/base/identity.h"
#include "proto/base/transport.h"

/*
 * For so long no container gets a name that the host has had, since its server may be restarting.
 */
#define HOST_KEEPS_NAME (60 * SECOND)

static struct service *service_find(struct conn_manager *manager, const char *name, size_t length)
{
	return table_find_sized(manager->services, by_name, name, length);
}

static struct service *service_named(struct conn_manager *manager, const char *name)
{
	return service_find(manager, name, strlen(name));
}

static struct service *service_new(struct conn_manager *manager, const char *name)
{
	struct service *service = calloc(1, sizeof(*service));

	if (!service)
		return NULL;
	memcpy(service->name, name, sizeof(service->name));
	if (table_add_string(manager->services, by_name, name, service))
		return service;
	free(service);
	return NULL;
}

bool service_add_listener(struct listener *listener)
{
	const char *name = listener->options.service;

	listener->service =
		service_named(listener->manager, name) ?: service_new(listener->manager, name);
	if (listener->service)
		DL_APPEND(listener->service->listeners, listener);
	return listener->service != NULL;
}

/* It takes the place of the same name, or else of the oldest. */
static void keep_for_host(struct conn_manager *manager, const char name[QPLINK_SERVICE_MAX + 1])
{
	struct kept_name *place = manager->kept_names;

	for (struct kept_name *kept = place;
	     kept < manager->kept_names + KEPT_NAMES_MAX && strcmp(place->name, name) != 0; kept++)
		if (kept->until < place->until || !strcmp(kept->name, name))
			place = kept;
	memcpy(place->name, name, sizeof(place->name));
	place->until = loop_now(manager->loop) + HOST_KEEPS_NAME;
}

void service_remove_listener(struct listener *listener)
{
	struct conn_manager *manager = listener->manager;
	struct service *service = listener->service;

	if (!service)
		return;
	DL_DELETE(service->listeners, listener);
	if (service->listeners)
		return;
	if (!listener->client->netns_cookie && service_as_port(service->name) < FREE_PORT_FIRST)
		keep_for_host(manager, service->name);
	table_remove(manager->services, by_name, service);
	free(service);
}

static const struct gid_entry *own_gid(const struct client *client)
{
	return netns_first_gid(client->netns, devices_first(client->clients->devices));
}

static bool has_address(const struct service *service, const uint8_t ip[GID_SIZE])
{
	return service && netns_has_address(service->listeners->client->netns, ip);
}

struct target target_find(struct conn_manager *manager, const char *name,
			  const uint8_t called[GID_SIZE])
{
	struct target target = { service_named(manager, name), { .kind = ADDRESS_IP } };
	const size_t stem = service_stem(name, target.address.bytes);

	if (name[stem]) {
		const struct service *plain = service_find(manager, name, stem);

		if (!target.service && has_address(plain, target.address.bytes) &&
		    settings_allow_service(manager->settings, name, plain->listeners->client->uid))
			target.service = plain;
		target.is_in_name = has_address(target.service, target.address.bytes);
	}
	if (!target.is_in_name) {
		memcpy(target.address.bytes, called, GID_SIZE);
		if (!memcmp(called, &in6addr_any, GID_SIZE))
			target.address.kind = ADDRESS_NONE;
	}
	return target;
}

static bool takes(const struct address *bound, const uint8_t *address)
{
	return bound->kind == ADDRESS_NONE || ip_covers(bound->bytes, address);
}

static bool overlaps(const struct address *one, const struct address *other)
{
	return takes(one, other->bytes) || takes(other, one->bytes);
}

/*
 * A caller dials the host's address, which says nothing of a container's own. A listener that is
 * bound to any other address is held to it.
 */
static bool names_address_of(const struct target *target, const struct listener *listener)
{
	const uint8_t *bound = listener->options.address.bytes;

	if (target->is_in_name || !own_gid(listener->client))
		return true;
	return !ip_is_wildcard(bound) &&
	       (ip_is_loopback(bound) || !netns_has_address(listener->client->netns, bound));
}

bool target_suits(const struct target *target, const struct listener *listener)
{
	return !names_address_of(target, listener) ||
	       takes(&listener->options.address, target->address.bytes);
}

struct address target_address(const struct target *target, const struct listener *listener)
{
	if (names_address_of(target, listener))
		return target->address;
	return netns_has_address(listener->client->netns, listener->options.address.bytes) ?
		       listener->options.address :
		       (struct address){ 0 };
}

/* A request may pass from one such listener to the other, so they must choose the same paths. */
static bool can_share(const struct listener *listener, const struct client *client,
		      const struct ipc_listen *options)
{
	const struct ipc_listen *theirs = &listener->options;

	return options->is_shared && theirs->is_shared && listener->client->uid == client->uid &&
	       address_equal(&options->address, &theirs->address) &&
	       !strcmp(options->device, theirs->device) &&
	       options->own_uid_only == theirs->own_uid_only && options->max_qps == theirs->max_qps;
}

/* Returns a listener whose address overlaps @address, or NULL. */
static struct listener *listener_overlapping(const struct service *service,
					     const struct address *address)
{
	struct listener *listener = service ? service->listeners : NULL;

	while (listener && !overlaps(&listener->options.address, address))
		listener = listener->next;
	return listener;
}

static int pick_port(struct conn_manager *manager, const struct client *client,
		     char name[QPLINK_SERVICE_MAX + 1], struct fault *fault)
{
	const uint64_t start = random_u64() % FREE_PORT_COUNT;

	for (uint64_t i = 0; i < FREE_PORT_COUNT; i++) {
		snprintf(name, QPLINK_SERVICE_MAX + 1, "%u",
			 FREE_PORT_FIRST + (unsigned int)((start + i) % FREE_PORT_COUNT));
		if (!service_named(manager, name) &&
		    settings_allow_service(manager->settings, name, client->uid))
			return 0;
	}
	return fault_set(fault, QPLINK_REASON_SERVICE_TAKEN, "no port number is free");
}

static bool is_in_other_namespace(const struct service *service, const struct client *client)
{
	return service && service->listeners->client->netns_cookie != client->netns_cookie;
}

static bool is_kept_for_host(const struct conn_manager *manager, const char *name)
{
	for (const struct kept_name *kept = manager->kept_names;
	     kept < manager->kept_names + KEPT_NAMES_MAX; kept++)
		if (kept->until > loop_now(manager->loop) && !strcmp(kept->name, name))
			return true;
	return false;
}

/*
 * Gives a container's listener the name NAME@ADDRESS, if NAME is not to be had or it has that
 * already.
 */
static void qualify_name(struct conn_manager *manager, const struct client *client,
			 struct ipc_listen *options)
{
	const struct service *plain = service_named(manager, options->service);
	const struct gid_entry *gid = own_gid(client);
	char qualified[sizeof(options->service)];
	const uint8_t *ip;

	if (!gid || (plain && !is_in_other_namespace(plain, client)))
		return;
	ip = netns_has_address(client->netns, options->address.bytes) ? options->address.bytes :
									gid->gid;
	if (snprintf(qualified, sizeof(qualified), "%s@%s", options->service, ip_text(ip).text) >=
	    (int)sizeof(qualified))
		return;
	if (plain || service_named(manager, qualified) ||
	    is_kept_for_host(manager, options->service))
		memcpy(options->service, qualified, sizeof(qualified));
}

static int check_holder(const struct service *service, const struct client *client,
			const struct ipc_listen *options, struct fault *fault)
{
	const struct listener *other = listener_overlapping(service, &options->address);

	if (!other || can_share(other, client, options))
		return 0;
	if (other->client->uid != client->uid)
		return fault_set(fault, QPLINK_REASON_SERVICE_TAKEN,
				 "another user has it; pick another name");
	if (options->is_shared)
		return fault_set(
			fault, QPLINK_REASON_SERVICE_TAKEN,
			"process %u has it, and does not share it with the same device, address, flags and max_qps",
			other->client->process.pid);
	return fault_set(fault, QPLINK_REASON_SERVICE_TAKEN,
			 "process %u has it; stop that, or pick another name",
			 other->client->process.pid);
}

int service_choose_name(struct conn_manager *manager, const struct client *client,
			struct ipc_listen *options, struct fault *fault)
{
	const bool takes_foreign = options->udapl || options->takes_cm;
	struct target target;

	if (takes_foreign && options->is_shared)
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "a listener for uDAPL or cm cannot be shared");
	if (takes_foreign && own_gid(client))
		return fault_set(
			fault, QPLINK_REASON_INVALID,
			"a listener for uDAPL or cm needs a qplinkd in the container's own network namespace");
	if (!options->service[0])
		return pick_port(manager, client, options->service, fault);
	if (settings_allow_service(manager->settings, options->service, client->uid))
		qualify_name(manager, client, options);
	if (!settings_allow_service(manager->settings, options->service, client->uid))
		return fault_set(fault, QPLINK_REASON_DENIED,
				 "security.reserve keeps that name for another user");
	if (client->netns_cookie && is_kept_for_host(manager, options->service))
		return fault_set(
			fault, QPLINK_REASON_SERVICE_TAKEN,
			"a process of the host has had it within the last minute; pick another name");
	target = target_find(manager, options->service, in6addr_any.s6_addr);
	if (is_in_other_namespace(target.service, client))
		return fault_set(
			fault, QPLINK_REASON_SERVICE_TAKEN,
			"a process in another network namespace has it; pick another name");
	if (target.service && strcmp(target.service->name, options->service) != 0 &&
	    listener_overlapping(target.service, &target.address))
		return fault_set(fault, QPLINK_REASON_SERVICE_TAKEN,
				 "the listener for \"%s\" has it, as its long form",
				 target.service->name);
	return check_holder(service_named(manager, options->service), client, options, fault);
}
