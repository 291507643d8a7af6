/* SPDX-License-Identifier: BSD-2-Clause */
/* What the stress program's modes share. Each prints JSON lines, and exits with 1 on a surprise. */
#ifndef STRESS_H
#define STRESS_H

#include <err.h>
#include <qplink.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define require(condition)                                                                \
	((condition) ? (void)0 :                                                          \
		       errx(1, "%s:%d: expected %s; the last error was \"%s\"", __FILE__, \
			    __LINE__, #condition, qplink_last_message()))

#define say(event, format, ...) printf("{\"event\":\"" event "\"" format "}\n", ##__VA_ARGS__)

struct task {
	struct qplink_context *context;
	const char *host;
	const char *service;
	struct qplink_resolve_options path;
	unsigned int count;
	unsigned int seed;
};

/* A resolved connection with a QP. */
struct qplink_conn *prepare(const struct task *task);

/* Waits for a line on standard input, or for its end. */
void await_cue(void);

void run_caller(const struct task *task);
void run_acceptor(const struct task *task);
void run_threads(const struct task *task);
void run_fork(const struct task *task);
void run_starve(const struct task *task);

#endif
