/* SPDX-License-Identifier: BSD-2-Clause */
/* cm-transcript prints what a librdmacm program sees, so that two libraries can be compared. */
#ifndef TEST_VM_PROGRAMS_RDMACM_TRANSCRIPT_H
#define TEST_VM_PROGRAMS_RDMACM_TRANSCRIPT_H

#include <err.h>
#include <errno.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define PATIENCE_MS 20000

#define must(condition)                                                         \
	do {                                                                    \
		if (!(condition))                                               \
			err(1, "%s, line %d: %s", scene, __LINE__, #condition); \
	} while (0)

/* Names what is going on. Each observation is a line: SCENE.KEY=VALUE. */
extern const char *scene;

void note(const char *key, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Notes "ok", or the errno's name. */
void note_result(const char *key, int result);

bool is_readable(const struct rdma_event_channel *channel);
void await_readable(const struct rdma_event_channel *channel);

/* Waits by polling the descriptor, and notes the event. The caller acknowledges it. */
struct rdma_cm_event *await_event(struct rdma_event_channel *channel);
void note_event(const struct rdma_cm_event *event);

/* The same, for an event that has to be of this type and is of no further use. */
void expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type);

struct sockaddr_storage address_of(const char *host, unsigned int port);
struct rdma_cm_id *new_id(void);
void free_id(struct rdma_cm_id *id);
void resolve(struct rdma_cm_id *id, const char *host, unsigned int port);
struct ibv_qp_init_attr small_qp(void);

void play_listener(const char *host);
void play_caller(const char *host);
void try_calls(const char *host);
void try_multicast(const char *host);
void try_xrc(const char *host);
void try_lifetimes(const char *host);

#endif
