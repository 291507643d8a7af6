/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The names of services, which are host-wide. A name belongs to one network namespace at a time. A
 * container that has a GID of its own also answers to NAME@ADDRESS, and gets only that if another
 * namespace has NAME.
 */
#ifndef DAEMON_CONN_SERVICE_NAME_H
#define DAEMON_CONN_SERVICE_NAME_H

#include "daemon/conn/service.h"

/* A listener that names no service gets a number from here, as a socket would. */
#define FREE_PORT_FIRST 32768U
#define FREE_PORT_COUNT 28232U

struct service {
	char name[QPLINK_SERVICE_MAX + 1];
	struct listener *listeners;
	UT_hash_handle by_name;
};

/* What a request is for. */
struct target {
	const struct service *service; /* NULL if there is none */
	struct address address;	       /* the one that the caller named, or none */
	bool is_in_name;	       /* @address is from NAME@ADDRESS, and was not dialled */
};

struct target target_find(struct conn_manager *manager, const char *name,
			  const uint8_t called[GID_SIZE]);

/* Whether the listener's address lets it take such a request. */
bool target_suits(const struct target *target, const struct listener *listener);

/* The address on which the listener should answer if it can; or none. */
struct address target_address(const struct target *target, const struct listener *listener);

/* Checks that the client may listen so, and fills in or completes options->service. */
int service_choose_name(struct conn_manager *manager, const struct client *client,
			struct ipc_listen *options, struct fault *fault);

/* Returns false if memory is short. */
bool service_add_listener(struct listener *listener);
void service_remove_listener(struct listener *listener);

#endif
