// SPDX-License-Identifier: BSD-2-Clause
/*
 * A preload that reports each RTR and RTS of an RC QP as a JSON line, in an application and
 * in the daemon alike. While the file /tmp/trap-RTR or /tmp/trap-RTS exists, the call fails if the
 * file holds an errno, and waits if it is empty.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define POLL_US 10000

static const struct ib_uverbs_modify_qp *find_modify(const struct ib_uverbs_ioctl_hdr *header)
{
	uint64_t command = 0, input = 0;

	if (header->object_id != UVERBS_OBJECT_DEVICE ||
	    header->method_id != UVERBS_METHOD_INVOKE_WRITE)
		return NULL;
	for (int i = 0; i < header->num_attrs; i++) {
		if (header->attrs[i].attr_id == UVERBS_ATTR_WRITE_CMD)
			command = header->attrs[i].data & IB_USER_VERBS_CMD_COMMAND_MASK;
		if (header->attrs[i].attr_id == UVERBS_ATTR_CORE_IN)
			input = header->attrs[i].data;
	}
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel's interface holds it so
	return command == IB_USER_VERBS_CMD_MODIFY_QP ? (void *)(uintptr_t)input : NULL;
}

/* Of an RC QP only: the daemon's UD QP gets neither an address nor a timeout. */
static const char *transition(const struct ib_uverbs_modify_qp *modify)
{
	if (modify && modify->qp_state == IBV_QPS_RTR && modify->attr_mask & IBV_QP_AV)
		return "RTR";
	if (modify && modify->qp_state == IBV_QPS_RTS && modify->attr_mask & IBV_QP_TIMEOUT)
		return "RTS";
	return NULL;
}

/* The address is meaningful for RTR alone. */
static void report(const char *event, const char *state, const struct ib_uverbs_modify_qp *modify)
{
	dprintf(STDOUT_FILENO,
		"{\"event\":\"%s\",\"state\":\"%s\",\"peer_qpn\":%u,\"sl\":%u,\"hop_limit\":%u}\n",
		event, state, modify->dest_qp_num, modify->dest.sl, modify->dest.hop_limit);
}

static int trap(const char *state, const struct ib_uverbs_modify_qp *modify)
{
	char path[32], text[16] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/tmp/trap-%s", state);
	file = fopen(path, "re");
	report(file ? "trapped" : "modify", state, modify);
	if (!file)
		return 0;
	if (!fgets(text, sizeof(text), file))
		while (!access(path, F_OK))
			usleep(POLL_US);
	fclose(file);
	return (int)strtol(text, NULL, 10);
}

__attribute__((visibility("default"))) int ioctl(int fd, unsigned long request, ...)
{
	const struct ib_uverbs_modify_qp *modify;
	va_list arguments;
	const char *state;
	void *argument;
	int error;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	modify = request == RDMA_VERBS_IOCTL ? find_modify(argument) : NULL;
	state = transition(modify);
	error = state ? trap(state, modify) : 0;
	if (!error)
		return ((__typeof__(&ioctl))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
	errno = error;
	return -1;
}
