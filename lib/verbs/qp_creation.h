/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes a QP, or adopts the application's, and moves it to INIT. It is private to lib/verbs. */
#ifndef LIB_VERBS_QP_CREATION_H
#define LIB_VERBS_QP_CREATION_H

#include "lib/verbs/qp.h"

/* While qp_creation_run() runs, this belongs to its thread alone. */
struct qp_creation {
	struct verbs_device *device;
	uint8_t port_num;
	struct ibv_qp *adopted; /* if NULL, a QP is made by the options */
	struct qplink_qp_options options;
	struct qp_hooks hooks;

	/* The results. On failure nothing is left to destroy. */
	int error;
	struct fault fault;
	struct ibv_qp *qp;
	struct ibv_cq *cq; /* if one had to be made */
	struct ece ece;
	struct ud_binding ud;
};

/* Call it without the context's lock. */
void qp_creation_run(struct qp_creation *creation);

/* The enum ibv_access_flags that the options keep from the peer. */
unsigned int qp_withheld_access(const struct qplink_qp_options *options);

/* Returns the QP's ECE, which is none on most adapters. */
struct ece qp_read_ece(struct ibv_qp *qp);

#endif
