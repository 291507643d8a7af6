// SPDX-License-Identifier: BSD-2-Clause
/* Verbs contexts, their loan to the daemon, and news of devices. */
#include "lib/verbs/device.h"

#include <stdio.h>
#include <sys/stat.h>

/* Long enough that connections made one after another share a loan. */
#define LOAN_LINGER_US (20 * US_PER_MS)
#define BUSY_RETRY_US (100 * US_PER_MS)

/* Carries the events of one device name. */
struct device_news {
	struct handle handle;
	char name[QPLINK_DEVICE_MAX + 1];
	struct device_news *next;
};

static bool has_name(const struct device *device, const char *name)
{
	return !device->removed && !strcmp(ibv_get_device_name(device->verbs->device), name);
}

static struct device *device_add(struct qplink_context *context, struct ibv_context *verbs,
				 struct ibv_pd *pd)
{
	struct device *device = malloc(sizeof(*device));

	if (!device) {
		(void)fail_no_memory();
		return NULL;
	}
	*device = (struct device){ .context = context, .verbs = verbs, .pd = pd, .refs = 1 };
	DL_APPEND(context->devices, device);
	return device;
}

static struct ibv_context *open_verbs(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_device **found = list;
	struct ibv_context *verbs = NULL;

	while (found && *found && strcmp(ibv_get_device_name(*found), name) != 0)
		found++;
	if (!found || !*found)
		(void)fail(NO_DEVICE,
			   "this process does not see the RDMA device %s; check /dev/infiniband "
			   "and that its libibverbs provider is installed",
			   name);
	else if (verbs = ibv_open_device(*found), !verbs)
		(void)fail(NO_DEVICE, "cannot open %s: %s; check access to /dev/infiniband", name,
			   strerror(errno));
	if (list)
		ibv_free_device_list(list);
	return verbs;
}

struct device *device_open(struct qplink_context *context, const char *name)
{
	struct ibv_context *verbs;
	struct device *device;
	struct ibv_pd *pd;

	DL_FOREACH(context->devices, device) {
		if (device->pd && has_name(device, name)) {
			device->refs++;
			return device;
		}
	}
	verbs = open_verbs(name);
	if (!verbs)
		return NULL;
	pd = ibv_alloc_pd(verbs);
	if (pd) {
		device = device_add(context, verbs, pd);
		if (device)
			return device;
		ibv_dealloc_pd(pd);
	} else {
		(void)fail(NO_RESOURCES, "cannot make a PD on %s: %s", name, strerror(errno));
	}
	ibv_close_device(verbs);
	return NULL;
}

struct device *device_of(struct qplink_context *context, struct ibv_context *verbs)
{
	struct device *device;

	DL_SEARCH_SCALAR(context->devices, device, verbs, verbs);
	if (!device)
		return device_add(context, verbs, NULL);
	device->refs++;
	return device;
}

void device_end_loan(struct device *device)
{
	if (device->loan)
		link_queue(device->context,
			   &(struct ipc_msg){ .op = IPC_VERBS_DROP, .handle = device->loan });
	device->loan = 0;
}

static void device_free(struct device *device)
{
	device_end_loan(device);
	if (device->pd)
		ibv_close_device(device->verbs);
	DL_DELETE(device->context->devices, device);
	free(device);
}

/* The application may close its own verbs context next, and open another at the same address. */
static void free_if_unused(struct device *device)
{
	if (device->refs || (device->pd && !device->removed))
		return;
	if (device->pd && ibv_dealloc_pd(device->pd) == EBUSY)
		loop_schedule(device->context, CHORE_DEVICES, now_us() + BUSY_RETRY_US);
	else
		device_free(device);
}

void device_put(struct device *device)
{
	if (!device)
		return;
	device->refs--;
	free_if_unused(device);
}

uint64_t device_lend(struct device *device)
{
	struct qplink_context *context = device->context;

	if (!device->loan) {
		struct ipc_msg msg = { .op = IPC_VERBS_ADD, .handle = ++context->last_id };

		snprintf(msg.verbs.name, sizeof(msg.verbs.name), "%s",
			 ibv_get_device_name(device->verbs->device));
		if (!link_queue_fd(context, &msg, device->verbs->cmd_fd))
			return 0;
		device->loan = msg.handle;
	}
	device->attempts++;
	return device->loan;
}

void device_end_attempt(struct device *device)
{
	if (--device->attempts)
		return;
	device->idle_since = now_us();
	loop_schedule(device->context, CHORE_DEVICES, device->idle_since + LOAN_LINGER_US);
}

bool devices_in_use(const struct qplink_context *context)
{
	const struct device *device;

	DL_FOREACH(context->devices, device) {
		if (device->attempts)
			return true;
	}
	return false;
}

void devices_tidy(struct qplink_context *context)
{
	struct device *device, *next;

	DL_FOREACH_SAFE(context->devices, device, next) {
		const int64_t due = device->idle_since + LOAN_LINGER_US;

		if (device->loan && !device->attempts) {
			if (due <= now_us())
				device_end_loan(device);
			else
				loop_schedule(context, CHORE_DEVICES, due);
		}
		free_if_unused(device);
	}
}

void devices_forget_loans(struct qplink_context *context)
{
	struct device *device;

	DL_FOREACH(context->devices, device) {
		device->loan = 0;
	}
}

static void news_describe(struct handle *handle, struct qplink_event *event)
{
	memcpy(event->device, ((struct device_news *)handle)->name, sizeof(event->device));
}

static void news_post(struct qplink_context *context, const char *name, enum qplink_event_type type)
{
	static const struct handle_ops ops = { .describe = news_describe, .close = handle_close };
	struct device_news *news;

	if (context->closing)
		return;
	LL_FOREACH(context->device_news, news) {
		if (!strcmp(news->name, name))
			break;
	}
	if (!news) {
		news = handle_new(context, &ops, sizeof(*news), 0);
		if (!news)
			return;
		snprintf(news->name, sizeof(news->name), "%s", name);
		LL_PREPEND(context->device_news, news);
	}
	event_post(&news->handle, type);
}

static void report_removal(struct qplink_context *context, const char *name)
{
	struct device *device;
	struct handle *handle;

	DL_FOREACH(context->devices, device) {
		if (has_name(device, name))
			device->removed = true;
	}
	DL_FOREACH(context->handles, handle) {
		if (!handle->closed && handle->ops->device_removed)
			handle->ops->device_removed(handle, name);
	}
	news_post(context, name, QPLINK_EVENT_DEVICE_REMOVED);
	loop_schedule(context, CHORE_DEVICES, now_us());
}

void devices_report(struct qplink_context *context, const struct ipc_device *news)
{
	if (news->change == IPC_DEVICE_ADDED)
		news_post(context, news->name, QPLINK_EVENT_DEVICE_ADDED);
	else if (news->change == IPC_DEVICE_CHANGED)
		news_post(context, news->name, QPLINK_EVENT_DEVICE_CHANGED);
	else if (news->change == IPC_DEVICE_REMOVED)
		report_removal(context, news->name);
}

void devices_check(struct qplink_context *context)
{
	struct device *device;
	struct stat node;

	/* A removed device's node is unlinked at once, however long the rest has to wait. */
	DL_FOREACH(context->devices, device) {
		if (!device->removed && !fstat(device->verbs->cmd_fd, &node) && !node.st_nlink)
			report_removal(context, ibv_get_device_name(device->verbs->device));
	}
}

void devices_free(struct qplink_context *context)
{
	struct device *device, *next;

	DL_FOREACH_SAFE(context->devices, device, next) {
		if (device->pd)
			ibv_dealloc_pd(device->pd);
		device_free(device);
	}
}

int qplink_hold_device(struct qplink_context *context, const char *name, struct ibv_pd **pd)
{
	const struct device *device;
	int error;

	if (!name || !pd)
		return fail_null("the device's name or the place for its PD");
	error = context_enter(context);
	if (error)
		return error;
	device = device_open(context, name);
	*pd = device ? device->pd : NULL;
	return context_leave(context, device ? 0 : last_error());
}

void qplink_release_device(struct qplink_context *context, struct ibv_pd *pd)
{
	struct device *device;

	if (!pd || context_enter(context))
		return;
	DL_SEARCH_SCALAR(context->devices, device, pd, pd);
	if (device && device->refs)
		device_put(device);
	context_leave(context, 0);
}
