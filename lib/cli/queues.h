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
};

/* Starts out zeroed. */
struct queues {
	struct queues_shape shape;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct region slots;
	char problem[256]; /* why queues_open() failed */
};

/* Also has the loop wake up for completions. After a failure, nothing is left to close. */
bool queues_open(struct queues *queues, struct ibv_pd *pd, const struct queues_shape *shape);

/* The QPs must be gone by now. */
void queues_close(struct queues *queues);

/* Starts creating the smallest QP there is: one send at a time, and no queue but that. */
int queues_create_qp(const struct queues *queues, struct qplink_conn *conn);

/* Returns how many completions it took, or -1 if the device has failed. Take all before waiting. */
int queues_poll(struct queues *queues, struct ibv_wc *completions, int count);

/* The message of a receive's completion, valid until it is reposted; NULL for other work. */
const uint8_t *queues_message(const struct queues *queues, const struct ibv_wc *completion);
void queues_repost(struct queues *queues, const struct ibv_wc *completion);

/* Sends a request from one of the send slots. Returns 0 or a negative errno. */
int queues_send_request(struct queues *queues, struct ibv_qp *qp, uint32_t slot,
			const struct probe_request *request);

/* Always signalled. */
struct work {
	enum ibv_wr_opcode opcode;
	uint32_t id;
	const struct region *region; /* may be NULL if the length is 0 */
	uint32_t offset;
	uint32_t length;
	uint32_t immediate;
	struct probe_grant remote; /* for WRITE and READ */
};

/* Returns 0 or a negative errno. */
int work_post(struct ibv_qp *qp, const struct work *work);

#endif
