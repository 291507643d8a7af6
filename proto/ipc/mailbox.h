/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The control messages of one end of a connection. They pass between the two libraries in frames
 * that the daemons may lose, repeat or reorder, and the daemons keep nothing. So the sender numbers
 * each message, keeps it until the receiver confirms it, and sends the unconfirmed again in order.
 *
 *   frame: received:4 taken:4 kind:1 number:4 data:bytes
 *
 * Every frame says how many messages its sender has received, and how many of those its application
 * has taken. A sender keeps within QPLINK_CONTROL_QUEUE of the second, which bounds both queues.
 *
 * It has no I/O and no clock. Zero it before use.
 */
#ifndef PROTO_IPC_MAILBOX_H
#define PROTO_IPC_MAILBOX_H

#include <qplink/types.h>

#include "proto/base/timing.h"
#include "proto/base/wire.h"

#define MAILBOX_FRAME_MAX (15 + QPLINK_CONTROL_MAX)

struct letter {
	struct letter *prev, *next;
	bool is_last; /* its sender has finished */
	uint16_t size;
	uint8_t data[];
};

/* The counts are of messages, and wrap round. */
struct mailbox {
	struct letter *unconfirmed, *untaken;
	struct letter *unsent; /* the first of @unconfirmed that is due to be sent, or NULL */
	uint32_t queued, sent, confirmed, taken_by_peer;
	uint32_t received, taken;
	bool has_finished, peer_has_finished;
	bool owes_receipt, owes_question;
	usec_t resend_at; /* 0 while nothing needs an answer */
	usec_t resend_gap;
};

void mailbox_clear(struct mailbox *mailbox);

/* Whether another message may be put. The last one always may. */
bool mailbox_has_room(const struct mailbox *mailbox);

/* Queues a copy. Returns false if memory is short. */
bool mailbox_put(struct mailbox *mailbox, struct bytes data, bool is_last);

/* Returns the oldest message, for the caller to free; or NULL. */
struct letter *mailbox_take(struct mailbox *mailbox);

/* Takes in a frame from the other end. One that makes no sense is ignored. */
void mailbox_receive(struct mailbox *mailbox, struct bytes frame);

/* Writes the next frame that is due; its size is 0 if none is. Call it again until then. */
struct bytes mailbox_next_frame(struct mailbox *mailbox, usec_t now,
				uint8_t buffer[MAILBOX_FRAME_MAX]);

/* Whether both ends have finished, and the other has all of ours. */
static inline bool mailbox_is_done(const struct mailbox *mailbox)
{
	return mailbox->has_finished && mailbox->peer_has_finished && !mailbox->unconfirmed;
}

#endif
