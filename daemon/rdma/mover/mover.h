/* SPDX-License-Identifier: BSD-2-Clause */
/* Moves a client's QP to RTS through the client's own verbs descriptor, on the workers. */
#ifndef DAEMON_RDMA_MOVER_MOVER_H
#define DAEMON_RDMA_MOVER_MOVER_H

#include "daemon/rdma/device.h"
#include "lib/common/gate.h"

struct mover;
struct verbs_file;

/* Embed it, zeroed, and keep it alive from move_start() until done() or a successful cancel. */
struct move {
	/* Set by the user. @fault is NULL if the QP is in RTS. May free the move. */
	void (*done)(struct move *move, const struct fault *fault);

	/* Private. */
	struct gate_job job;
	struct verbs_file *file;
	struct qp_plan plan;
	uint8_t source_gid[GID_SIZE];
	uint32_t qp_handle;
	enum ibv_qp_state stage;
};

/* Returns NULL if memory is short. Free it after workers_free(). */
struct mover *mover_new(struct workers *workers);
void mover_free(struct mover *mover);

/*
 * Closes a descriptor that came from a client, off the loop because even that can block.
 * Here and below, @lane_key is as in struct job.
 */
void mover_discard_fd(struct mover *mover, int fd, uint64_t lane_key);

/*
 * Takes @fd, which a client says is a context on @device (NULL if it named none that we know).
 * It is checked before its first use, and if it is anything else every move fails and says so.
 * Returns one reference, or NULL, with @fd closed, if memory is short.
 */
struct verbs_file *verbs_file_new(struct mover *mover, int fd, struct device *device,
				  uint64_t lane_key);
struct verbs_file *verbs_file_get(struct verbs_file *file);

/* The last one closes the descriptor, on a worker. Takes NULL. */
void verbs_file_put(struct verbs_file *file);

/* As given to verbs_file_new(). */
struct device *verbs_file_device(const struct verbs_file *file);

/*
 * Applies the plan's RTR and RTS. Copies its arguments and holds the file until it is over.
 * Cannot fail, and never calls done() itself. Allow one move on a QP at a time.
 */
void move_start(struct move *move, struct verbs_file *file, uint32_t qp_handle,
		const struct qp_plan *plan, const uint8_t source_gid[GID_SIZE]);

/* For a move under way. True: the QP is untouched and done() will not come. False: it will. */
bool move_cancel(struct move *move);

#endif
