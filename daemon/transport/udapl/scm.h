/* SPDX-License-Identifier: BSD-2-Clause */
/* What the scm transport's calls and its listening ports know of each other. */
#ifndef DAEMON_TRANSPORT_UDAPL_SCM_H
#define DAEMON_TRANSPORT_UDAPL_SCM_H

#include "daemon/transport/udapl/udapl.h"

struct scm {
	struct udapl_hosts hosts;
	struct scm_listener *listeners;
	struct scm_call *strangers; /* yet to bring their request, oldest first */
	uint32_t stranger_count;
};

/* Takes over a socket that has come to a qualifier's port. */
void scm_take_socket(struct scm *scm, int fd, const struct address *from, uint16_t qualifier);

/* Fails for the one qualifier that has no TCP port. */
int scm_check_port(uint16_t qualifier, struct fault *fault);

/* As in struct transport. */
int scm_listen(struct daemon *daemon, const struct ipc_listen *options, struct fault *fault);
void scm_unlisten(struct daemon *daemon, const struct ipc_listen *options);

#endif
