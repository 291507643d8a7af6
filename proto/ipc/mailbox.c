// SPDX-License-Identifier: BSD-2-Clause
/* Delivers control messages once and in order, over frames that may be lost. */
#include "proto/ipc/mailbox.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/table.h"

#define RESEND_GAP_MIN (100 * MILLISECOND)
#define RESEND_GAP_MAX SECOND

enum frame_kind {
	FRAME_RECEIPT = 0,
	FRAME_QUESTION = 1, /* it asks for a receipt, since the one that made room may be lost */
	FRAME_MESSAGE = 2,
	FRAME_LAST_MESSAGE = 3,
};

struct frame {
	uint32_t received, taken;
	uint8_t kind;
	uint32_t number;
	struct bytes data;
};

static void wire_frame(struct wire *wire, struct frame *frame)
{
	wire_u32(wire, &frame->received);
	wire_u32(wire, &frame->taken);
	wire_u8(wire, &frame->kind);
	wire_u32(wire, &frame->number);
	wire_bytes(wire, &frame->data, QPLINK_CONTROL_MAX);
	wire_require(wire, frame->kind <= FRAME_LAST_MESSAGE);
}

static struct letter *append(struct letter **queue, struct bytes data, bool is_last)
{
	struct letter *letter = malloc(sizeof(*letter) + data.size);

	if (!letter)
		return NULL;
	*letter = (struct letter){ .is_last = is_last, .size = (uint16_t)data.size };
	if (data.size)
		memcpy(letter->data, data.data, data.size);
	DL_APPEND(*queue, letter);
	return letter;
}

static struct letter *remove_first(struct letter **queue)
{
	struct letter *letter = *queue;

	if (letter)
		DL_DELETE(*queue, letter);
	return letter;
}

void mailbox_clear(struct mailbox *mailbox)
{
	while (mailbox->unconfirmed)
		free(remove_first(&mailbox->unconfirmed));
	while (mailbox->untaken)
		free(remove_first(&mailbox->untaken));
}

bool mailbox_has_room(const struct mailbox *mailbox)
{
	return mailbox->queued - mailbox->taken_by_peer < QPLINK_CONTROL_QUEUE;
}

bool mailbox_put(struct mailbox *mailbox, struct bytes data, bool is_last)
{
	struct letter *letter = append(&mailbox->unconfirmed, data, is_last);

	if (!letter)
		return false;
	mailbox->unsent = mailbox->unsent ?: letter;
	mailbox->queued++;
	mailbox->has_finished = is_last;
	return true;
}

struct letter *mailbox_take(struct mailbox *mailbox)
{
	struct letter *letter = remove_first(&mailbox->untaken);

	if (letter) {
		mailbox->taken++;
		mailbox->owes_receipt = true;
	}
	return letter;
}

/* Whether @count lies after @known, and no further than @limit. */
static bool is_news(uint32_t count, uint32_t known, uint32_t limit)
{
	return count - known - 1 < limit - known;
}

static void take_counts(struct mailbox *mailbox, const struct frame *frame)
{
	while (mailbox->unconfirmed &&
	       is_news(frame->received, mailbox->confirmed, mailbox->queued)) {
		if (mailbox->unsent == mailbox->unconfirmed) {
			mailbox->unsent = mailbox->unsent->next;
			mailbox->sent++;
		}
		free(remove_first(&mailbox->unconfirmed));
		mailbox->confirmed++;
		mailbox->resend_at = mailbox->resend_gap = 0;
	}
	if (is_news(frame->taken, mailbox->taken_by_peer, mailbox->confirmed))
		mailbox->taken_by_peer = frame->taken;
}

void mailbox_receive(struct mailbox *mailbox, struct bytes bytes)
{
	struct wire wire = wire_reader(bytes.data, bytes.size);
	struct frame frame = { 0 };

	wire_frame(&wire, &frame);
	if (wire.failed)
		return;
	take_counts(mailbox, &frame);
	mailbox->owes_receipt |= frame.kind != FRAME_RECEIPT;
	if (frame.kind < FRAME_MESSAGE || frame.number != mailbox->received ||
	    mailbox->peer_has_finished ||
	    mailbox->received - mailbox->taken > QPLINK_CONTROL_QUEUE ||
	    !append(&mailbox->untaken, frame.data, frame.kind == FRAME_LAST_MESSAGE))
		return;
	mailbox->received++;
	mailbox->peer_has_finished = frame.kind == FRAME_LAST_MESSAGE;
}

static void run_timer(struct mailbox *mailbox, usec_t now)
{
	if (!mailbox->unconfirmed && (mailbox_has_room(mailbox) || mailbox->has_finished)) {
		mailbox->resend_at = mailbox->resend_gap = 0;
		return;
	}
	if (mailbox->resend_at && now < mailbox->resend_at)
		return;
	if (mailbox->resend_at) {
		mailbox->unsent = mailbox->unconfirmed;
		mailbox->sent = mailbox->confirmed;
		mailbox->owes_question = !mailbox->unconfirmed;
	}
	mailbox->resend_gap = MIN(MAX(2 * mailbox->resend_gap, RESEND_GAP_MIN), RESEND_GAP_MAX);
	mailbox->resend_at = now + mailbox->resend_gap;
}

struct bytes mailbox_next_frame(struct mailbox *mailbox, usec_t now,
				uint8_t buffer[MAILBOX_FRAME_MAX])
{
	struct wire wire = wire_writer(buffer, MAILBOX_FRAME_MAX);
	struct frame frame = { mailbox->received, mailbox->taken };

	run_timer(mailbox, now);
	if (mailbox->unsent) {
		frame.kind = mailbox->unsent->is_last ? FRAME_LAST_MESSAGE : FRAME_MESSAGE;
		frame.number = mailbox->sent++;
		frame.data = (struct bytes){ mailbox->unsent->data, mailbox->unsent->size };
		mailbox->unsent = mailbox->unsent->next;
	} else if (mailbox->owes_question) {
		frame.kind = FRAME_QUESTION;
	} else if (!mailbox->owes_receipt) {
		return (struct bytes){ buffer, 0 };
	}
	mailbox->owes_receipt = mailbox->owes_question = false;
	wire_frame(&wire, &frame);
	return (struct bytes){ buffer, wire.at };
}
