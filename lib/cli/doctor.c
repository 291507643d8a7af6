// SPDX-License-Identifier: BSD-2-Clause
/* qplink doctor: the daemon's findings, and those that only this process can make. */
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <qplink.h>

#include "lib/cli/command.h"
#include "lib/cli/conn.h"
#include "lib/cli/loop.h"
#include "lib/cli/query.h"
#include "lib/cli/table.h"
#include "lib/cli/text.h"

/* Below the first, even queues do not fit; below the second, few applications' buffers do. */
#define MEMLOCK_NEEDED ((rlim_t)1 << 20)
#define MEMLOCK_AMPLE ((rlim_t)1 << 30)

#define MEMLOCK_REMEDY                                                                       \
	"set memlock to unlimited in /etc/security/limits.conf and log in again; a service " \
	"needs LimitMEMLOCK=infinity, and a container --ulimit memlock=-1"

struct examination {
	const char *host; /* may be NULL */
	bool failed;	  /* and so nothing more is said, except of the other rails */
};

static const char *asked_device;

static void output_check(const struct examination *examination, const struct field *fields)
{
	size_t count = 0;
	struct field *all;

	while (fields[count].key)
		count++;
	all = allocated(calloc(count + 2, sizeof(*all)));
	memcpy(all, fields, count * sizeof(*all));
	all[count] = field_text("host", examination->host);
	output_json("check", all);
	free(all);
}

static void show(struct examination *examination, const struct field *fields)
{
	const char *result = fields_text(fields, "result");
	const bool is_failure = strcmp(result, "failed") == 0;
	char lead[64];

	if (examination->failed && !fields_find(fields, "rail"))
		return;
	examination->failed |= is_failure;
	if (output_is_json()) {
		output_check(examination, fields);
		return;
	}
	snprintf(lead, sizeof(lead), "%-9s%-12s", is_failure ? "FAILED" : result,
		 fields_text(fields, "check"));
	print_paragraph(lead, fields_text(fields, "message"));
	if (*fields_text(fields, "remedy")) {
		snprintf(lead, sizeof(lead), "%-9s%-12s", "", "remedy:");
		print_paragraph(lead, fields_text(fields, "remedy"));
	}
}

/* With a reason it is a failure, and with a remedy alone a warning. */
static void find(struct examination *examination, const char *check, const char *message,
		 enum qplink_reason reason, const char *remedy)
{
	const char *result = remedy ? "warning" : "ok";

	show(examination,
	     FIELDS(field_text("check", check), field_text("result", reason ? "failed" : result),
		    field_text("message", message),
		    field_text("reason", reason ? qplink_reason_name(reason) : NULL),
		    field_text("remedy", remedy)));
}

static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) &&
	       sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK);
}

static void check_memlock(struct examination *examination)
{
	char message[64] = "this user may lock any amount of memory";
	struct rlimit limit;

	if (may_lock_any_amount() || getrlimit(RLIMIT_MEMLOCK, &limit))
		limit.rlim_cur = RLIM_INFINITY;
	if (limit.rlim_cur != RLIM_INFINITY)
		snprintf(message, sizeof(message), "this user may lock %ju KiB of memory",
			 (uintmax_t)limit.rlim_cur >> 10);
	find(examination, "memlock", message,
	     limit.rlim_cur < MEMLOCK_NEEDED ? QPLINK_REASON_NO_RESOURCES : QPLINK_REASON_NONE,
	     limit.rlim_cur < MEMLOCK_AMPLE ? MEMLOCK_REMEDY : NULL);
}

static bool can_open(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (size_t i = 0; devices && devices[i] && !context; i++)
		if (strcmp(ibv_get_device_name(devices[i]), name) == 0)
			context = ibv_open_device(devices[i]);
	if (context)
		ibv_close_device(context);
	if (devices)
		ibv_free_device_list(devices);
	return context != NULL;
}

static void check_access(struct examination *examination, const char *device)
{
	const bool opens = can_open(device);
	char message[128];

	snprintf(message, sizeof(message), "this user %s open %s", opens ? "can" : "cannot",
		 device);
	if (opens)
		find(examination, "access", message, QPLINK_REASON_NONE, NULL);
	else
		find(examination, "access", message, QPLINK_REASON_NO_DEVICE,
		     "let this user, or container, read and write /dev/infiniband/uverbs*, and "
		     "install the device's provider (ibverbs-providers)");
}

static void take_row(const struct field *fields, void *user)
{
	show(user, fields);
	if (fields_find(fields, "device")) {
		check_access(user, fields_text(fields, "device"));
		check_memlock(user);
	}
}

static void take_failure(enum qplink_reason reason, const char *message, void *user)
{
	if (reason == QPLINK_REASON_UNKNOWN_HOST || reason == QPLINK_REASON_INVALID)
		find(user, "name", message, reason, "check the spelling, or give an address");
	else if (reason == QPLINK_REASON_NO_DAEMON)
		find(user, "daemon", message, reason,
		     "start it with `systemctl start qplinkd`, or point QPLINK_SOCKET at it");
	else
		find(user, "daemon", message, reason, "see qplinkd's log, and try again");
}

static int run(const struct command *command, char **operands)
{
	struct examination examination = { 0 };
	struct query query = {
		.topic = command->name,
		.device = asked_device,
		.take_row = take_row,
		.take_failure = take_failure,
		.user = &examination,
	};
	struct qplink_context *context = query_open(&query);
	bool failed = !context;

	for (size_t i = 0; context && (!i || (operands[0] && operands[i])); i++) {
		examination = (struct examination){ .host = operands[i] };
		query.host = operands[i];
		if (operands[0] && operands[1] && !output_is_json())
			output_line("== %s", operands[i]);
		failed |= query_ask(context, &query) != EXIT_SUCCESS || examination.failed;
		if (loop_was_interrupted())
			break;
	}
	qplink_close(context);
	if (!failed && !operands[0] && !output_is_json())
		output_line("To check the way to a peer too: qplink doctor HOST");
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct command_option doctor_options[] = {
	DEVICE_OPTION(&asked_device),
	{ NULL },
};

const struct command doctor_command = {
	.name = "doctor",
	.operands = "[HOST]...",
	.operands_max = INT_MAX,
	.summary = "Find the first thing wrong, and say how to mend it",
	.details = "Checks this host and, for each HOST, its daemon and every rail to it.\n"
		   "Only qplinkd needs to run there. Fails if any check does.",
	.options = doctor_options,
	.json = true,
	.run = run,
};
