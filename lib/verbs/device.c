// SPDX-License-Identifier: BSD-2-Clause
/* Opens, shares and closes verbs contexts. */
#include "lib/verbs/device.h"

#include <stdio.h>
#include <sys/stat.h>

#include "lib/common/device_name.h"

/* A removed device stays open while the application has objects in its PD. */
#define CLOSE_RETRY (100 * MILLISECOND)

static void device_free(struct verbs_device *device)
{
	pthread_mutex_destroy(&device->open_lock);
	free(device);
}

static void run_close(struct work *work)
{
	struct verbs_device *device = container_of(work, struct verbs_device, close_work);

	if (ibv_dealloc_pd(device->pd) == EBUSY)
		return;
	ibv_close_device(device->verbs);
	device->verbs = NULL;
}

static void close_done(struct work *work)
{
	struct verbs_device *device = container_of(work, struct verbs_device, close_work);

	if (!device->verbs) {
		device_free(device);
		return;
	}
	DL_APPEND(device->context->devices, device);
	loop_timer_set(&device->context->loop, &device->close_retry, clock_now() + CLOSE_RETRY);
}

static void close_if_unused(struct verbs_device *device)
{
	struct qplink_context *context = device->context;

	if (device->refs || (device->pd && !device->removed))
		return;
	DL_DELETE(context->devices, device);
	loop_timer_set(&context->loop, &device->close_retry, NEVER);
	if (device->pd)
		work_queue(context, &device->close_work);
	else
		device_free(device);
}

static void on_close_retry(struct loop_timer *timer)
{
	struct verbs_device *device = container_of(timer, struct verbs_device, close_retry);

	/* A context that is closing waits for no new work, and closes its devices itself. */
	if (!device->context->closing)
		close_if_unused(device);
}

/* @verbs is the application's, or NULL for a device that is to be ours. */
static struct verbs_device *device_new(struct qplink_context *context, const char *name,
				       struct ibv_context *verbs)
{
	struct verbs_device *device = malloc(sizeof(*device));

	if (!device) {
		(void)fail_no_memory();
		return NULL;
	}
	*device = (struct verbs_device){
		.context = context,
		.is_ours = !verbs,
		.refs = 1,
		.verbs = verbs,
		.open_lock = PTHREAD_MUTEX_INITIALIZER,
		.close_work = { run_close, close_done, LANE_END },
	};
	snprintf(device->name, sizeof(device->name), "%s", name);
	loop_timer_init(&device->close_retry, on_close_retry);
	DL_APPEND(context->devices, device);
	return device;
}

struct verbs_device *device_get(struct verbs_device *device)
{
	device->refs++;
	return device;
}

void device_put(struct verbs_device *device)
{
	if (!device)
		return;
	device->refs--;
	close_if_unused(device);
}

struct verbs_device *device_by_name(struct qplink_context *context, const char *name)
{
	struct verbs_device *device;

	DL_FOREACH(context->devices, device)
		if (device->is_ours && !device->removed && !strcmp(device->name, name))
			return device_get(device);
	return device_new(context, name, NULL);
}

struct verbs_device *device_by_verbs(struct qplink_context *context, struct ibv_context *verbs)
{
	struct verbs_device *device;

	DL_SEARCH_SCALAR(context->devices, device, verbs, verbs);
	if (device)
		return device_get(device);
	return device_new(context, ibv_get_device_name(verbs->device), verbs);
}

static struct ibv_context *open_verbs(const char *name, struct fault *fault)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_device **found = list;
	struct ibv_context *verbs = NULL;

	while (found && *found && strcmp(device_present_name(*found).text, name) != 0)
		found++;
	if (found && *found) {
		verbs = ibv_open_device(*found);
		if (!verbs)
			fault_set(fault, QPLINK_REASON_NO_DEVICE,
				  "cannot open %s: %s; check access to /dev/infiniband", name,
				  strerror(errno));
	} else {
		fault_set(fault, QPLINK_REASON_NO_DEVICE,
			  "this process does not see the RDMA device %s; check /dev/infiniband "
			  "and that its libibverbs provider is installed",
			  name);
	}
	if (list)
		ibv_free_device_list(list);
	return verbs;
}

static bool has_active_port(struct ibv_device *device)
{
	struct ibv_context *verbs = ibv_open_device(device);
	struct ibv_port_attr port = { 0 };

	if (!verbs)
		return false;
	for (uint8_t number = 1; number && port.state != IBV_PORT_ACTIVE; number++)
		if (ibv_query_port(verbs, number, &port))
			break;
	ibv_close_device(verbs);
	return port.state == IBV_PORT_ACTIVE;
}

int device_name_default(char name[QPLINK_DEVICE_MAX + 1])
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	name[0] = '\0';
	for (struct ibv_device **at = list; at && *at; at++) {
		const struct device_name present = device_present_name(*at);

		/* The list's own order differs from one boot to the next. */
		if ((!name[0] || strcmp(present.text, name) < 0) && has_active_port(*at))
			snprintf(name, QPLINK_DEVICE_MAX + 1, "%s", present.text);
	}
	if (list)
		ibv_free_device_list(list);
	return name[0] ?
		       0 :
		       fail(NO_DEVICE,
			    "this process sees no RDMA device with an active port; run `qplink doctor`");
}

static int open_with_pd(struct verbs_device *device, struct fault *fault)
{
	struct ibv_context *verbs = open_verbs(device->name, fault);
	struct ibv_pd *pd;
	int error;

	if (!verbs)
		return -reason_errno(fault->reason);
	pd = ibv_alloc_pd(verbs);
	if (pd) {
		/* Whoever sees the verbs context, without any lock, must find the PD too. */
		device->pd = pd;
		device->verbs = verbs;
		return 0;
	}
	error = fault_set(fault, QPLINK_REASON_NO_RESOURCES, "cannot make a PD on %s: %s",
			  device->name, strerror(errno));
	ibv_close_device(verbs);
	return error;
}

int device_open(struct verbs_device *device, struct fault *fault)
{
	int error = 0;

	pthread_mutex_lock(&device->open_lock);
	if (!device->verbs)
		error = open_with_pd(device, fault);
	pthread_mutex_unlock(&device->open_lock);
	return error;
}

int device_open_dropping_lock(struct verbs_device *device)
{
	int error;

	if (device->verbs)
		return 0;
	loop_step_out(device->context);
	error = device_open(device, last_fault());
	loop_step_in(device->context);
	return error;
}

void devices_mark_removed(struct qplink_context *context, const char *name)
{
	struct verbs_device *device, *next;

	DL_FOREACH_SAFE(context->devices, device, next) {
		if (device->removed || strcmp(device->name, name) != 0)
			continue;
		device->removed = true;
		close_if_unused(device);
	}
}

const struct verbs_device *devices_find_vanished(const struct qplink_context *context)
{
	const struct verbs_device *device;
	struct stat node;

	/* A removed device's node is unlinked at once, however long the rest has to wait. */
	DL_FOREACH(context->devices, device)
		if (device->verbs && !device->removed && !fstat(device->verbs->cmd_fd, &node) &&
		    !node.st_nlink)
			return device;
	return NULL;
}

void devices_close_all(struct qplink_context *context)
{
	struct verbs_device *device, *next;

	DL_FOREACH_SAFE(context->devices, device, next) {
		if (device->pd) {
			ibv_dealloc_pd(device->pd);
			ibv_close_device(device->verbs);
		}
		device_free(device);
	}
}

int qplink_hold_device(struct qplink_context *context, const char *name, struct ibv_pd **pd)
{
	struct verbs_device *device;
	char default_name[QPLINK_DEVICE_MAX + 1];
	int error = pd ? 0 : fail_null("the place for the PD");

	if (!error && !name)
		error = device_name_default(default_name);
	if (!error)
		error = context_enter(context);
	if (error)
		return error;
	device = device_by_name(context, name ?: default_name);
	error = device ? device_open_dropping_lock(device) : last_error();
	*pd = error ? NULL : device->pd;
	if (error)
		device_put(device);
	return context_leave(context, error);
}

void qplink_release_device(struct qplink_context *context, struct ibv_pd *pd)
{
	struct verbs_device *device;

	if (!pd || context_enter(context))
		return;
	DL_SEARCH_SCALAR(context->devices, device, pd, pd);
	if (device && device->refs)
		device_put(device);
	context_leave(context, 0);
}
