/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs objects that all of a command's QPs on one device share, and work on those QPs. */
#ifndef LIB_CLI_QUEUES_H
#define LIB_CLI_QUEUES_H

#include <stdbool.h>

#include <qplink.h>

#include "lib/cli/probe.h"

/* Registered memory. Starts out zeroed. */
struct region {
	uint8_t *data;
	uint32_t size;
	struct ibv_mr *mr;
};

/* Returns 0 or a negative errno. The access flags are those beyond local writes. */
int region_open(struct region *region, struct ibv_pd *pd, uint32_t size, int access);
void region_close(struct region *region);

struct queues_shape {
	uint32_t receives; /* slots that stay posted to the SRQ */
	uint32_t sends;	   /* slots to send from */
	uint32_t slot_size;
	uint32_t completions;
	uint32_t send_depth; /* work requests that each QP can have posted */
};

/* Starts out zeroed. */
struct queues {
	struct queues_shape shape;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq; /* NULL if the device has none */
	struct region slots;
	struct qplink_pool *pool; /* NULL unless QPs are made ahead */
	char problem[256];	  /* why queues_open() failed */
};

/* On a device without an SRQ, each QP has one receive of its own. Starts out zeroed. */
struct own_receive {
	struct ibv_qp *qp;
	struct region slot;
};

/* Also has the loop wake up for completions. After a failure, nothing is left to close. */
bool queues_open(struct queues *queues, struct ibv_pd *pd, const struct queues_shape *shape);

/* The QPs must be gone by now. */
void queues_close(struct queues *queues);

/* Makes @count QPs ahead. Returns 0, or a negative errno with the library's last error. */
int queues_warm(struct queues *queues, struct qplink_context *context, uint32_t count,
		uint32_t port_num);

/* Starts creating the smallest QP that will do. A @type of 0 is the request's, or else RC. */
int queues_create_qp(const struct queues *queues, struct qplink_conn *conn, enum ibv_qp_type type);

/* Waits for it instead, which is quicker while there is nothing else to do. No event follows. */
int queues_create_qp_now(const struct queues *queues, struct qplink_conn *conn,
			 enum ibv_qp_type type);

/*
 * Call it before the QP can get a message. Returns 0 or a negative errno. Close @own->slot later.
 */
int queues_prepare_qp(struct queues *queues, struct own_receive *own, struct ibv_qp *qp);

/* Returns how many completions it took, or -1 if the device has failed. Take all before waiting. */
int queues_poll(struct queues *queues, struct ibv_wc *completions, int count);

bool completion_is_receive(const struct ibv_wc *completion);

/* The message of a receive that has succeeded, which is valid until the receive is reposted. */
const uint8_t *queues_message(const struct queues *queues, const struct own_receive *own,
			      const struct ibv_wc *completion);

/* @own is NULL if the QP is not known any more. */
void queues_repost(struct queues *queues, const struct own_receive *own,
		   const struct ibv_wc *completion);

/* Sends a request from one of the send slots. Returns 0 or a negative errno. */
int queues_send_request(struct queues *queues, struct qplink_conn *conn, uint32_t slot,
			const struct probe_request *request);

/* A UD QP receives this many bytes in front of each message. */
#define GRH_SIZE 40

static inline uint32_t message_offset(const struct ibv_qp *qp)
{
	return qp->qp_type == IBV_QPT_UD ? GRH_SIZE : 0;
}

/* Where a UD QP sends to. Other QPs ignore it. */
struct destination {
	struct ibv_ah *ah;
	uint32_t qpn, qkey;
};

struct destination destination_of(struct qplink_conn *conn, const struct ibv_qp *qp);

/* Always signalled. */
struct work {
	enum ibv_wr_opcode opcode;
	uint32_t id;
	const struct region *region; /* may be NULL if the length is 0 */
	uint32_t offset;
	uint32_t length;
	uint32_t immediate;
	struct probe_grant remote; /* for WRITE and READ */
	struct destination to;
};

/* Returns 0 or a negative errno. */
int work_post(struct ibv_qp *qp, const struct work *work);

/* The same in up to @parts work requests, which leave together. Only the last is signalled. */
int work_post_in_parts(struct ibv_qp *qp, const struct work *work, uint8_t parts);

#endif
