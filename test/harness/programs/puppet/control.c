// SPDX-License-Identifier: BSD-2-Clause
/* The commands for control messages, and for the close in order. */
#include "puppet.h"

#include <stdlib.h>

COMMAND(send_control)
{
	size_t size;
	void *data = arg_data(call, &size);
	const int result = qplink_send_control(arg_conn(call)->handle, data, size);

	free(data);
	return result;
}

COMMAND(get_control)
{
	uint8_t data[QPLINK_CONTROL_MAX];
	size_t size = (size_t)arg_number(call, "room", sizeof(data));
	const int result = qplink_get_control(arg_conn(call)->handle, data, &size,
					      (int)arg_number(call, "timeout_ms", QPLINK_FOREVER));

	if (!result)
		put_data(call->reply, data, size);
	return result;
}

COMMAND(finish)
{
	size_t size;
	void *data = arg_data(call, &size);
	const int result = (arg_number(call, "blocking", 0) ? qplink_finish : qplink_finish_start)(
		arg_conn(call)->handle, data, size, (uint32_t)arg_number(call, "timeout_ms", 0));

	free(data);
	return result;
}
