// SPDX-License-Identifier: BSD-2-Clause
/* Decides which uDAPL peers and requests are let through. */
#include "daemon/transport/udapl/udapl.h"

int udapl_check_policy(const struct settings *settings, const struct address *peer,
		       struct fault *fault)
{
	if (settings->security.key_file[0] && !settings->security.allow_udapl)
		return fault_set(fault, QPLINK_REASON_DENIED,
				 "uDAPL peers cannot prove that they hold the cluster key; "
				 "set security.allow_udapl to talk to them all the same");
	return peer ? foreign_check_allowed(settings, peer, fault) : 0;
}

uint16_t udapl_check_request(const struct settings *settings, const struct connect_request *request,
			     struct fault *fault)
{
	if (udapl_check_policy(settings, request->called, fault))
		return 0;
	if (request->proposal.end.qp_kind == QP_RC)
		return udapl_qualifier(request->service, fault);
	fault_set(fault, QPLINK_REASON_INVALID, "uDAPL connects RC QPs only");
	return 0;
}

struct foreign_host *udapl_admit(struct foreign_transport *foreign,
				 const struct foreign_host_key *from, uint16_t qualifier,
				 const struct udapl_msg *request, struct msg *req)
{
	const enum udapl_carrier carrier =
		foreign->link_kind == LINK_STREAM ? UDAPL_SCM : UDAPL_UCM;
	struct foreign_host *host = NULL;
	struct fault cause;

	if (!udapl_check_policy(foreign->transport.shared->settings, &from->address, &cause) &&
	    !udapl_to_msg(carrier, request, req, &cause))
		host = foreign_host_get(foreign, from, &cause);
	foreign_complete_request(foreign, qualifier, req);
	if (!host)
		foreign_report_refusal(foreign, req, &from->address, &cause);
	return host;
}
