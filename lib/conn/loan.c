// SPDX-License-Identifier: BSD-2-Clause
/* Lends verbs descriptors to the daemon, and recalls them. */
#include "lib/conn/loan.h"

#include <stdio.h>

#include "lib/ipc/session.h"

/* This is long enough that connections made one after another share a loan. */
#define IDLE_TIME (20 * MILLISECOND)

void loan_recall(struct loan *loan)
{
	if (loan->id)
		session_send(loan->device->context,
			     &(struct ipc_msg){ .op = IPC_VERBS_DROP, .handle = loan->id });
	loan->id = 0;
}

/* An idle loan is kept only on a verbs context that is sure to stay open. */
static void free_if_unused(struct loan *loan)
{
	struct verbs_device *device = loan->device;

	if (loan->refs || (loan->id && device->is_ours && !device->removed))
		return;
	loan_recall(loan);
	loop_timer_set(&device->context->loop, &loan->idle, NEVER);
	DL_DELETE(device->context->loans, loan);
	free(loan);
	device_put(device);
}

static void on_idle(struct loop_timer *timer)
{
	struct loan *loan = container_of(timer, struct loan, idle);

	loan_recall(loan);
	free_if_unused(loan);
}

/* Finds or makes the device's loan, and returns a reference; or NULL if memory is short. */
static struct loan *loan_get(struct verbs_device *device)
{
	struct loan *loan;

	DL_SEARCH_SCALAR(device->context->loans, loan, device, device);
	if (!loan) {
		loan = calloc(1, sizeof(*loan));
		if (!loan)
			return NULL;
		loan->device = device_get(device);
		loop_timer_init(&loan->idle, on_idle);
		DL_APPEND(device->context->loans, loan);
	}
	loan->refs++;
	return loan;
}

void loan_put(struct loan *loan)
{
	if (!loan)
		return;
	loan->refs--;
	free_if_unused(loan);
}

static bool lend(struct loan *loan)
{
	const struct verbs_device *device = loan->device;
	struct ipc_msg msg = { .op = IPC_VERBS_ADD, .handle = ++device->context->last_id };

	snprintf(msg.verbs.name, sizeof(msg.verbs.name), "%s", device->name);
	if (daemon_socket_queue_fd(&device->context->session->socket, &msg, device->verbs->cmd_fd))
		loan->id = msg.handle;
	return loan->id != 0;
}

struct loan *loan_begin_handshake(struct verbs_device *device)
{
	struct loan *loan = loan_get(device);

	if (!loan || (!loan->id && !lend(loan))) {
		loan_put(loan);
		return NULL;
	}
	loan->handshakes++;
	loop_timer_set(&device->context->loop, &loan->idle, NEVER);
	return loan;
}

void loan_end_handshake(struct loan *loan)
{
	if (!--loan->handshakes)
		loop_timer_set(&loan->device->context->loop, &loan->idle, clock_now() + IDLE_TIME);
}

void loans_forget(struct qplink_context *context)
{
	struct loan *loan, *next;

	DL_FOREACH_SAFE(context->loans, loan, next) {
		loan->id = 0;
		free_if_unused(loan);
	}
}

bool loans_are_in_use(const struct qplink_context *context)
{
	const struct loan *loan;

	DL_FOREACH(context->loans, loan)
		if (loan->handshakes)
			return true;
	return false;
}
