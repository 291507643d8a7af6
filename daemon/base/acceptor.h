/* SPDX-License-Identifier: BSD-2-Clause */
/* A listening socket on the loop. While the daemon is out of descriptors, its callers wait. */
#ifndef DAEMON_BASE_ACCEPTOR_H
#define DAEMON_BASE_ACCEPTOR_H

#include "daemon/base/loop.h"
#include "proto/base/address.h"

struct acceptor;

/* Takes over @fd, which does not block. @from is ADDRESS_NONE on a UNIX socket. */
typedef void accept_fn(void *arg, int fd, const struct address *from);

/* Listens on the bound socket @fd, and takes it over even on failure: NULL, with errno set. */
struct acceptor *acceptor_new(struct loop *loop, int fd, accept_fn *accepted, void *arg);

/* The same for a TCP port. With an empty list it listens on every IPv4 and IPv6 address. */
struct acceptor *acceptor_new_tcp(struct loop *loop, const struct address_list *addresses,
				  uint16_t port, accept_fn *accepted, void *arg);

/* Accepts NULL. It must not be called from the acceptor's own callback. */
void acceptor_free(struct acceptor *acceptor);

#endif
