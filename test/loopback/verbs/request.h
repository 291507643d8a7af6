/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A preload that takes the place of libibverbs and the kernel. It keeps no state of its own: each
 * call becomes a request to the model adapter, which runs in the test's process.
 *
 * A device's node is a UNIX socket, and a context's descriptor is a connection to it. So, as with
 * the kernel, the descriptor can be lent, and the context lives until its last copy is closed.
 * A request or a reply is text, in rows of "key=value" fields. Each request carries the socket for
 * its own reply, so that a call which the model holds up delays no other thread or process.
 */
#ifndef TEST_LOOPBACK_VERBS_REQUEST_H
#define TEST_LOOPBACK_VERBS_REQUEST_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum { TEXT_MAX = 32768 };

struct text {
	size_t length;
	char bytes[TEXT_MAX];
};

void text_start(struct text *text, const char *operation);
__attribute__((format(printf, 2, 3))) void text_add(struct text *text, const char *format, ...);
void text_add_address(struct text *text, const struct ibv_ah_attr *address);

/* Replaces the request with its reply, and returns 0 or an errno. @passed is a descriptor or -1. */
int request_send(int context_fd, struct text *text, int passed);

/* The same for a request of one row. @reply may be NULL. */
__attribute__((format(printf, 3, 4))) int request(const struct ibv_context *context,
						  struct text *reply, const char *format, ...);

/* A field that the row lacks reads as 0. */
uint64_t row_number(const char *row, const char *key);
void row_string(const char *row, const char *key, char *value, size_t size);
void row_gid(const char *row, const char *key, union ibv_gid *gid);

/* Returns NULL after the last row. */
const char *row_next(const char *row);

/* Sets errno and frees a half-made object, for the calls that return a pointer. */
void *creation_failed(void *object, int error);

/* Waits, as libibverbs does, until as many events are acknowledged as the model has reported. */
void wait_for_acks(pthread_mutex_t *mutex, pthread_cond_t *cond, const uint32_t *acknowledged,
		   uint64_t reported);
void add_acks(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged, uint32_t count);

/*
 * A CQ is armed before its event comes. TSan cannot see that through the model, so both call this.
 */
void order_with_events(void);

/* Fills in the calls that <verbs.h> makes through the context. */
void set_data_ops(struct ibv_context_ops *ops);
void set_xrc_ops(struct verbs_context *context);

/* Applies attributes as the QP's provider does: by ioctl, and seeing the result itself. */
int modify_qp_as_provider(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask);

#endif
