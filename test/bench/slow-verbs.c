// SPDX-License-Identifier: BSD-2-Clause
/*
 * A preload that makes creating and modifying a QP sleep, as a real adapter's firmware does.
 * It sits on ioctl(), which is where both libibverbs and qplinkd's own commands pass.
 */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FIRMWARE_NS 300000

static bool reaches_firmware(const struct ib_uverbs_ioctl_hdr *command)
{
	if (command->object_id == UVERBS_OBJECT_QP)
		return command->method_id == UVERBS_METHOD_QP_CREATE;
	if (command->object_id != UVERBS_OBJECT_DEVICE ||
	    command->method_id != UVERBS_METHOD_INVOKE_WRITE)
		return false;
	for (unsigned int i = 0; i < command->num_attrs; i++) {
		const __u64 verb = command->attrs[i].data & IB_USER_VERBS_CMD_COMMAND_MASK;

		if (command->attrs[i].attr_id == UVERBS_ATTR_WRITE_CMD)
			return verb == IB_USER_VERBS_CMD_CREATE_QP ||
			       verb == IB_USER_VERBS_CMD_MODIFY_QP;
	}
	return false;
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	void *argument;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (request == RDMA_VERBS_IOCTL && reaches_firmware(argument))
		nanosleep(&(struct timespec){ .tv_nsec = FIRMWARE_NS }, NULL);
	return (int)syscall(SYS_ioctl, fd, request, argument);
}
