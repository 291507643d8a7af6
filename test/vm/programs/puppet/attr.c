// SPDX-License-Identifier: BSD-2-Clause
/* Shows what ibv_modify_qp() is given for the attributes that Soft-RoCE does not report back. */
#include "puppet.h"

COMMAND(rtr_attr)
{
	struct ibv_qp_attr attr;
	int mask;
	const int result = qplink_qp_attr(arg_conn(call)->handle, IBV_QPS_RTR, &attr, &mask);

	if (!result) {
		put_number(call->reply, "sl", attr.ah_attr.sl);
		put_number(call->reply, "hop_limit", attr.ah_attr.grh.hop_limit);
	}
	return result;
}
