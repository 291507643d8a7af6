/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A QP that the library has made, or has adopted from the application. It knows nothing of
 * connections: its owner starts jobs on it, and is told when each has ended.
 *
 * Only one job runs at a time, and nothing else touches the QP meanwhile. A flush or a release that
 * is asked for during a job follows it. Jobs run without the context's lock (base/work.h).
 */
#ifndef LIB_VERBS_QP_H
#define LIB_VERBS_QP_H

#include "lib/verbs/device.h"

#define QP_FLAGS (QPLINK_QP_NO_REMOTE_WRITE | QPLINK_QP_NO_REMOTE_ATOMIC)

enum qp_job {
	QP_IDLE,
	QP_CREATING,	/* or being adopted; it ends in INIT, but an adopted UD QP in RTS */
	QP_CHECKING,	/* whether it is still in INIT */
	QP_MOVING,	/* to RTS */
	QP_WITH_DAEMON, /* which may be moving it, until qp_take_back() */
	QP_FLUSHING,
	QP_RELEASING,
};

/* It is embedded in whatever owns a QP. */
struct qp_owner {
	/*
	 * A creation, check, move or flush has ended; @fault is NULL on success. After qp_release()
	 * only QP_RELEASING is reported, and the QP has been freed by then.
	 */
	void (*job_done)(struct qp_owner *owner, enum qp_job job, const struct fault *fault);
};

/* The application's calls at the two ends of a pooled QP's life. Either may be NULL. */
struct qp_hooks {
	int (*prepare)(struct ibv_qp *qp, void *user);
	void (*release)(void *qp_context, void *user);
	void *user;
};

/* All that a QP is made from. The application's verbs objects must be on that device too. */
struct qp_recipe {
	char device[QPLINK_DEVICE_MAX + 1];
	uint8_t port_num;
	struct qplink_qp_options options;
	struct qp_hooks hooks;
};

/* Who applies a move. A thread that would only wait for a worker can save both wake-ups. */
enum qp_mover { MOVE_ON_WORKER, MOVE_HERE_IF_QUICK };

/* What a UD QP was given on its way to RTS. */
struct ud_binding {
	uint32_t qkey;
	uint16_t pkey_index; /* only of an adopted one */
};

struct qp {
	struct qp_owner *owner;
	struct verbs_device *device;
	struct ibv_qp *verbs; /* NULL until it has been created */
	enum qp_job job;
	struct ibv_ah *ah; /* a UD QP's way to its peer, after its move */
	struct ud_binding ud;
	struct ece ece;		       /* what it can do; after its move, what was agreed */
	unsigned int withheld_access;  /* enum ibv_access_flags; the daemon would grant them */
	bool uses_application_objects; /* it is the application's, or uses its PD, CQ or SRQ */
	bool is_being_queried;	       /* by qp_query_is_in_rts(), so the next job has to wait */

	/* The rest is private. */
	struct ibv_cq *own_cq;
	struct qp_hooks hooks;
	bool is_ours;
	bool wants_flush, wants_release;
	bool has_left_init;	      /* what QP_CHECKING found */
	struct qp_creation *creation; /* during QP_CREATING */
	struct work work;
	struct {
		struct gate_job job;
		struct qp_plan plan;
		uint8_t source_gid[GID_SIZE];
		struct ece ece; /* the peer's, and afterwards what was agreed */
		struct ibv_ah *ah;
		enum ibv_qp_state stage; /* the state that was not reached */
		int error;		 /* of a move that does not pass the gate */
	} move;
	struct qp *prev, *next;
};

/*
 * Each queues the job QP_CREATING, and returns the QP; or returns NULL with the last error set.
 */
struct qp *qp_create(struct qplink_context *context, struct qp_owner *owner,
		     const struct qp_recipe *recipe, uint64_t lane);
struct qp *qp_adopt(struct qplink_context *context, struct qp_owner *owner, const char *device_name,
		    uint8_t port_num, struct ibv_qp *given);

/*
 * Fails, with the last error set, unless the library can make a QP of this type. 0 stands for RC.
 */
int qp_check_creatable(enum ibv_qp_type type);

/* Has a worker see whether the QP is still in INIT. It must be idle. */
void qp_start_check(struct qp *qp);

/*
 * Has the peer's ECE and the plan's RTR and RTS applied. The QP must be idle. With
 * MOVE_HERE_IF_QUICK it is queued as work, for work_run_here(), if the destination answers.
 */
void qp_start_move(struct qp *qp, const struct qp_plan *plan, const uint8_t source_gid[GID_SIZE],
		   struct ece peers_ece, enum qp_mover mover);

/* Between these two the daemon may be inside a call on the QP. The QP must be idle before. */
void qp_give_to_daemon(struct qp *qp);
void qp_take_back(struct qp *qp);

/* Whether its job may take seconds, and so must not be waited for. */
static inline bool qp_is_in_transition(const struct qp *qp)
{
	return qp->job == QP_CREATING || qp->job == QP_MOVING || qp->job == QP_WITH_DAEMON;
}

/* Takes back a creation or a move that has not begun. The owner hears no more of that job. */
void qp_cancel(struct qp *qp);

/*
 * Moves the QP to ERR once it is idle. Returns false if that is not soon, if there is no QP yet, or
 * if it is the application's UD QP, which may have other peers.
 */
bool qp_flush(struct qp *qp);

/* Once the QP is idle, destroys what the library made and frees it. This may happen at once. */
void qp_release(struct qp *qp);

/*
 * Asks the driver whether the daemon has moved the QP to RTS, which also updates the provider's
 * copy of the state. The lock is let go meanwhile, and the QP may be freed before this returns.
 */
bool qp_query_is_in_rts(struct qp *qp);

/* Fills in the attributes for INIT, and returns their mask. */
int qp_attr_for_init(uint8_t port_num, enum ibv_qp_type type, struct ibv_qp_attr *attr);

/* Whether the daemon holds a QP that is in one of the application's verbs contexts. */
bool qps_of_application_are_with_daemon(const struct qplink_context *context);

/*
 * Forgets the QPs that the daemon holds, without destroying them. They end with their verbs
 * context, which the daemon's copy of the descriptor keeps alive for as long as it needs them.
 */
void qps_leave_to_daemon(struct qplink_context *context);

#endif
