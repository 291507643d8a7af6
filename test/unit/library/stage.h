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

/* fake_verbs.c stands in for libibverbs. */
struct fake_verbs {
	atomic_int contexts, cqs, qps;	   /* alive */
	atomic_int moves[IBV_QPS_UNKNOWN]; /* transitions, by their target */
	atomic_int create_error, rtr_error;
	atomic_bool block_rtr; /* RTR posts `entered`, and waits for `proceed` */
	sem_t entered, proceed;
};

extern struct fake_verbs fake;

/* stage.c plays the daemon, on the test's own thread. */
extern struct qplink_context *context;
extern unsigned int packets_received, descriptors_received;

int stage_set_up(void **state);
int stage_tear_down(void **state);
#define STAGED(test) cmocka_unit_test_setup_teardown(test, stage_set_up, stage_tear_down)

/* The next message that is not about a verbs descriptor, unless @op is. It must be an @op. */
struct ipc_msg daemon_expect(enum ipc_op op);
void daemon_send(struct ipc_msg msg);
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

#endif
