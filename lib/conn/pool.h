/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A pool of QPs that wait in INIT, so that a connection need not wait for its own to be made.
 *
 * The application owns a pool until it closes it. A pool owns its QPs until a connection takes one;
 * none is ever returned. The daemon knows nothing of pools. All calls need the context's lock.
 */
#ifndef LIB_CONN_POOL_H
#define LIB_CONN_POOL_H

#include "lib/verbs/qp.h"

/*
 * Returns a QP for a port, which @owner then owns; or NULL with the last error set. If the pool has
 * none that fits, the QP's creation is still queued or under way. @type counts if the pool names
 * none.
 */
struct qp *pool_draw(struct qplink_pool *pool, struct qp_owner *owner, const char *device,
		     uint8_t port_num, enum ibv_qp_type type);

/* From now on the pool keeps one QP fewer. */
void pool_shrink(struct qplink_pool *pool);

/* Returns a pool that makes each QP when it is drawn, with default options; or NULL. */
struct qplink_pool *pool_new_empty(struct qplink_context *context);

/* The device that a listener with this pool must keep to, or NULL if any will do. */
const char *pool_only_device(const struct qplink_pool *pool);

/*
 * Between these two, a QP that was drawn is one that the application knows nothing of, so closing
 * the pool waits for it.
 */
void pool_hold(struct qplink_pool *pool);
void pool_let_go(struct qplink_pool *pool);

#endif
