// SPDX-License-Identifier: BSD-2-Clause
/* The process's lock, its qplink context, and the thread that reads that context's events. */
#include "lib/rdmacm/process.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "lib/rdmacm/id.h"
#include "lib/rdmacm/translate.h"

/* Events that are translated together, so that they cost the program one wake-up. */
#define BATCH 64

#define REASON_BIT(name) (UINT64_C(1) << QPLINK_REASON_##name)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;
static int holder_cancel_state;
static struct qplink_context *context;
static enum qplink_transport transport;
static unsigned int generation;

void process_lock(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&lock);
	holder_cancel_state = state;
}

void process_unlock(void)
{
	const int state = holder_cancel_state;

	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(state, NULL);
}

void process_await_ack(void)
{
	const int state = holder_cancel_state;

	pthread_cond_wait(&acknowledged, &lock);
	holder_cancel_state = state;
}

void process_signal_ack(void)
{
	pthread_cond_broadcast(&acknowledged);
}

struct qplink_context *process_context(void)
{
	return context;
}

enum qplink_transport process_transport(void)
{
	return transport;
}

unsigned int process_generation(void)
{
	return generation;
}

void warn_once(enum qplink_reason reason, const char *message)
{
	/* These reasons are never printed, since the usual events and errnos describe them. */
	static _Atomic uint64_t reported = REASON_BIT(CLOSED) | REASON_BIT(PEER_CLOSED) |
					   REASON_BIT(PEER_DIED) | REASON_BIT(NO_SERVICE) |
					   REASON_BIT(SERVICE_TAKEN) | REASON_BIT(REJECTED) |
					   REASON_BIT(CANCELLED);
	const uint64_t bit = UINT64_C(1) << (reason % 64);

	if (!(atomic_fetch_or(&reported, bit) & bit))
		fprintf(stderr, "qplink: %s\n", message);
}

int warn_if_failed(int result)
{
	if (result)
		warn_once(qplink_last_reason(), qplink_last_message());
	return result;
}

int unsupported(const char *what)
{
	static atomic_flag reported = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&reported))
		fprintf(stderr, "qplink: the librdmacm preload does not support %s\n", what);
	return -EOPNOTSUPP;
}

static size_t read_batch(struct qplink_context *source, struct qplink_event *batch, int timeout_ms)
{
	size_t count = 0;

	for (; count < BATCH; count++) {
		batch[count].size = sizeof(*batch);
		if (qplink_get_event(source, &batch[count], count ? 0 : timeout_ms))
			break;
	}
	return count;
}

/* A channel's descriptor has to become readable while the program only polls it. */
static _Noreturn void *read_events(void *source)
{
	static struct qplink_event batch[BATCH];
	int timeout_ms = QPLINK_FOREVER;

	prctl(PR_SET_NAME, "qplink-rdmacm");
	for (;;) {
		const size_t count = read_batch(source, batch, timeout_ms);

		process_lock();
		for (size_t i = 0; i < count; i++)
			translate(&batch[i]);
		timeout_ms = alarms_run();
		channels_wake();
		process_unlock();
	}
}

static int start_reader(void)
{
	sigset_t all, before;
	pthread_t thread;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(&thread, NULL, read_events, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error)
		return -error;
	return -pthread_detach(thread);
}

/* The parent keeps its connections. The child opens a context of its own if it needs one. */
static void reset_in_child(void)
{
	context = NULL;
	generation++;
	ids_disown();
	pthread_cond_init(&acknowledged, NULL);
	process_unlock();
}

static void watch_forks(void)
{
	pthread_atfork(process_lock, process_unlock, reset_in_child);
}

/* librdmacm loads them now too, so that the first request does not wait for dlopen(). */
static void load_providers(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (devices)
		ibv_free_device_list(devices);
}

static int read_transport(void)
{
	static const enum qplink_transport known[] = { QPLINK_TRANSPORT_TCP, QPLINK_TRANSPORT_UD,
						       QPLINK_TRANSPORT_CM };
	const char *name = secure_getenv("QPLINK_TRANSPORT") ?: "";

	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++)
		if (!strcasecmp(name, qplink_transport_name(known[i])))
			transport = known[i];
	if (transport || !name[0])
		return 0;
	warn_once(QPLINK_REASON_INVALID, "QPLINK_TRANSPORT must be tcp, ud or cm");
	return -EINVAL;
}

int process_open(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int error;

	if (context)
		return 0;
	error = read_transport();
	if (error)
		return error;
	error = warn_if_failed(qplink_open(NULL, &context));
	/* This follows qplink_open(), so that fork() takes our lock before the library's. */
	pthread_once(&once, watch_forks);
	if (error)
		return qplink_last_reason() == QPLINK_REASON_NO_DAEMON ? -ENODEV : error;
	load_providers();
	error = start_reader();
	if (error) {
		qplink_close(context);
		context = NULL;
	}
	return error;
}
