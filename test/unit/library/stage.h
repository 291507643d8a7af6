/* SPDX-License-Identifier: BSD-2-Clause */
/* What the library's tests run against: a daemon that the test plays, and a fake device. */
#ifndef TEST_UNIT_LIBRARY_STAGE_H
#define TEST_UNIT_LIBRARY_STAGE_H

#include "proto/ipc/ipc.h"

#include <errno.h>
#include <pthread.h>
#include <qplink.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

/* cmocka needs the headers above. */
#include <cmocka.h>

#define PATIENCE_MS 20000
#define DEVICE "fake0"

/* The calls that a test can make block. */
enum fake_call {
	FAKE_OTHER,
	FAKE_OPEN,
	FAKE_CREATE,
	FAKE_RTR,
	FAKE_FLUSH,
	FAKE_DESTROY,
};

/* fake_verbs.c stands in for libibverbs. */
struct fake_verbs {
	atomic_int contexts, cqs, qps;	   /* alive */
	atomic_int qps_left_in_context;	   /* when it was closed */
	atomic_int moves[IBV_QPS_UNKNOWN]; /* transitions, by their target */
	atomic_int create_error, rtr_error;
	atomic_int srq_size;
	atomic_bool daemon_has_moved; /* a query finds a QP in RTS that was left in INIT */
	_Atomic(const char *) called_under_lock; /* the first call made under the context's lock */

	/* This call posts `entered`, and waits for `proceed`. FAKE_OTHER never does. */
	_Atomic enum fake_call blocking;
	sem_t entered, proceed;
};

extern struct fake_verbs fake;

/* Starts a fake call: checks that the context's lock is free, and blocks if the test wants it. */
void fake_enter(enum fake_call call, const char *name);

/* The test's side of a blocking call. After fake_unblock(), no further call blocks. */
void fake_await_blocked(void);
void fake_unblock(void);

/* stage.c plays the daemon, on the test's own thread. */
extern struct qplink_context *_Atomic context;
extern unsigned int packets_received, descriptors_received;

int stage_set_up(void **state);
int stage_tear_down(void **state);
#define STAGED(test) cmocka_unit_test_setup_teardown(test, stage_set_up, stage_tear_down)

/* The next message that is not about a verbs descriptor, unless @op is. It must be an @op. */
struct ipc_msg daemon_expect(enum ipc_op op);

/* Tells whether a message has arrived already. */
bool daemon_has_input(void);
void daemon_await_end_of_input(void);
void daemon_send(struct ipc_msg msg);
void daemon_send_bytes(const void *packet, size_t size);
void daemon_end(uint64_t handle, enum qplink_reason reason, const char *text);

/* Returns once the library has read all that was sent, and proves that it has sent no more. */
void daemon_sync(void);
void daemon_die(void);
void daemon_return(void);

struct ipc_resolved stage_path(enum qplink_drive drive);
struct ipc_msg stage_result(enum ipc_op op, uint64_t handle);
struct ipc_msg stage_request(uint64_t listener, uint64_t number);

/* Each takes a handle to that stage, and returns its number where the daemon has one. */
struct qplink_conn *resolved_conn(enum qplink_drive drive);
uint64_t connecting_conn(enum qplink_drive drive, struct qplink_conn **conn);
uint64_t ready_conn(struct qplink_conn **conn);
uint64_t listening(struct qplink_listener **listener);

struct qplink_event expect_event(enum qplink_event_type type);
void expect_no_event(void);
struct qplink_info info_of(struct qplink_conn *conn);

/* A blocking call, made on another thread so that the test can go on playing the daemon. */
struct call {
	int (*function)(void *arg);
	void *arg;
	pthread_t thread;
	int result;
	enum qplink_reason reason;
};

void call_start(struct call *call, int (*function)(void *arg), void *arg);
int call_finish(struct call *call);

/* Returns true, having joined the thread, if the call ends within that time. */
bool call_ends_within(struct call *call, int timeout_ms);

/* The moment that lies @ms ahead, for the timed waits of pthreads. */
struct timespec realtime_after(int ms);

#endif
