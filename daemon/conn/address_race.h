/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Answers a client's RESOLVE. The QP is made on the device that the answer names, so the choice
 * among a name's addresses has to be made now: they are called one after another, without waiting
 * for a failure, and the first at which a daemon answers is taken. The same goes for the choice
 * among several ports, whose paths to that daemon are tried.
 */
#ifndef DAEMON_CONN_ADDRESS_RACE_H
#define DAEMON_CONN_ADDRESS_RACE_H

#include "daemon/conn/manager.h"

/* The client gets RESOLVED or ENDED, at once or from the loop. */
void address_race_start(struct conn_manager *manager, struct client *client,
			const struct ipc_msg *msg);

/* Drops the client's races that are under way. */
void address_races_close(struct client *client);

#endif
