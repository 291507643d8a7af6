/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Turns a plan into verbs attributes, applies them, and explains a transition that failed. The
 * daemon and the library both move QPs with this. It keeps no state, so any thread may call it.
 */
#ifndef LIB_COMMON_QP_ATTR_H
#define LIB_COMMON_QP_ATTR_H

#include "proto/qp/negotiate.h"

#include <infiniband/verbs.h>

/* Tells whether qplink can connect QPs of this type. */
bool qp_type_is_supported(enum ibv_qp_type type);

/*
 * Each fills in all of @attr, and returns the mask of the attributes that the plan's QP type
 * takes. INIT reads only qp_kind, port_num and pkey_index; a qp_kind of 0 stands for RC.
 */
int qp_attr_init(const struct qp_plan *plan, struct ibv_qp_attr *attr);
int qp_attr_rtr(const struct qp_plan *plan, struct ibv_qp_attr *attr);
int qp_attr_rts(const struct qp_plan *plan, struct ibv_qp_attr *attr);

/* Like ibv_modify_qp(), returns 0 or a positive errno. */
typedef int qp_modify_fn(void *qp, struct ibv_qp_attr *attr, int mask);

/*
 * Takes a QP from INIT to RTS, which may block for two seconds. Returns 0 or a positive errno,
 * with the state that was not reached in @stage.
 */
int qp_move(const struct qp_plan *plan, qp_modify_fn *modify, void *qp, enum ibv_qp_state *stage);

/* Explains a failed transition, as fault_set() does. @error is a positive errno. */
int qp_move_fault(struct fault *fault, const struct qp_plan *plan, const char *device,
		  const uint8_t source_gid[GID_SIZE], enum ibv_qp_state stage, int error);

#endif
