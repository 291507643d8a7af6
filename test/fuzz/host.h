/* SPDX-License-Identifier: BSD-2-Clause */
/* A daemon reduced to its engine, which checks every call that the engine makes. */
#ifndef TEST_FUZZ_HOST_H
#define TEST_FUZZ_HOST_H

#include "proto/engine/engine.h"
#include "test/fuzz/fuzz.h"

/* What applications do from inside a callback. */
enum reflex {
	TURN_AWAY = 1 << 0,
	ACCEPT_AT_ONCE = 1 << 1,
	REJECT_AT_ONCE = 1 << 2,
	MOVE_AT_ONCE = 1 << 3,
	FAIL_TO_MOVE = 1 << 4,
	CLOSE_WHEN_READY = 1 << 5,
	CLOSE_ORPHANS = 1 << 6,
	CLOSE_WHEN_ENDED = 1 << 7,
};

/* What a connection's application has been told. It is the connection's user until the end. */
struct end {
	struct conn *conn;
	bool moved, ready;
};

struct host {
	struct engine engine;
	enum path_standing standing; /* of every path */
	usec_t now;
	uint8_t reflexes;
	uint32_t open_ends;
	uint32_t clock_reads;	 /* in this run */
	uint8_t memory_fails_in; /* that many allocations; 0: never */
	bool stopping;
};

extern struct host host;

struct path_ends host_path_ends(uint8_t local, uint8_t remote);

void host_start(void);

/* Runs the engine, and checks its books. Returns when it must run again. */
usec_t host_run(void);

/* Lets time pass, with every timer on time. */
void host_wait(usec_t duration);

/* The daemon dies, and another takes its place. */
void host_restart(void);

/* Closes every connection, and checks that nothing is left once the peers have fallen silent. */
void host_finish(void);

struct end *host_adopt(struct conn *conn);
struct proposal host_proposal(uint8_t variant);
void host_close(struct conn *conn, enum qplink_reason reason);

/* books.c: the engine's counts, tables, queues and timers agree with its connections. */
void check_books(struct engine *engine);

#endif
