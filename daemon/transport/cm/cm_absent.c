// SPDX-License-Identifier: BSD-2-Clause
/* The cm transport of a build without librdmacm, which refuses by name. */
#include "daemon/transport/cm/cm.h"

static int refuse(struct fault *fault)
{
	return fault_set(fault, QPLINK_REASON_INVALID,
			 "this qplinkd was built without librdmacm, and so has no cm");
}

static int complete_address(struct transport *transport, struct address *peer, struct fault *fault)
{
	return refuse(fault);
}

static int listen_unless_cm(struct transport *transport, const struct ipc_listen *options,
			    struct fault *fault)
{
	return options->takes_cm ? refuse(fault) : 0;
}

static void stop(struct transport *transport)
{
}

void cm_start(struct cm *cm, struct transports *shared)
{
	static const struct transport_ops ops = { .stop = stop,
						  .complete_address = complete_address,
						  .listen = listen_unless_cm };

	cm->foreign.transport = (struct transport){ .id = QPLINK_TRANSPORT_CM,
						    .after_restart = RESTART_ENDS,
						    .ops = &ops };
	transports_add(shared, &cm->foreign.transport);
}
