// SPDX-License-Identifier: BSD-2-Clause
/* Applications that send control messages and finish, with the library's real mailboxes. */
#include <stdlib.h>

#include "test/sim/sim.h"

/* Each message names its sender and its place in the order. */
struct words {
	uint32_t qpn, number;
};

static event_fn on_timer;

static void queue_messages(struct end *end)
{
	while (end->to_say && mailbox_has_room(&end->mailbox)) {
		const struct words words = { end->qpn, end->mailbox.queued };

		end->to_say--;
		mailbox_put(&end->mailbox, (struct bytes){ (const uint8_t *)&words, sizeof(words) },
			    !end->to_say && end->will_finish);
	}
}

static void take_messages(struct end *end)
{
	struct letter *letter;

	while ((letter = mailbox_take(&end->mailbox))) {
		const struct words due = { end->qp.dest_qpn, end->mailbox.taken - 1 };

		CHECK("control messages come from the other end, once and in order",
		      letter->size == sizeof(due) && !memcmp(letter->data, &due, sizeof(due)));
		totals.controls++;
		free(letter);
	}
}

static void close_in_order(struct end *end)
{
	const struct mailbox *other = &end_by_qpn(end->qp.dest_qpn)->mailbox;

	CHECK("a close in order comes after both have finished and have every message",
	      other->has_finished && other->received == end->mailbox.queued &&
		      other->queued == end->mailbox.received);
	totals.finishes++;
	app_close(end, QPLINK_REASON_CLOSED);
}

static void run(struct end *end)
{
	uint8_t buffer[MAILBOX_FRAME_MAX];
	struct bytes frame;

	take_messages(end);
	queue_messages(end);
	while ((frame = mailbox_next_frame(&end->mailbox, world.now, buffer)).size)
		ask_with_bytes(end->process, client_control, end, frame);
	if (end->mailbox.resend_at && end->mailbox.resend_at != end->resend_at)
		schedule(end->mailbox.resend_at - world.now, &end->process->actor, on_timer, end);
	end->resend_at = end->mailbox.resend_at;
	if (mailbox_is_done(&end->mailbox))
		close_in_order(end);
}

static void on_timer(struct event *event)
{
	struct end *end = event->subject;

	if (end->state == END_READY)
		run(end);
}

void control_receive(struct event *event)
{
	struct end *end = event->subject;

	if (end->state != END_READY)
		return;
	mailbox_receive(&end->mailbox, (struct bytes){ event->bytes, event->size });
	run(end);
}

static void speak(struct event *event)
{
	struct end *end = event->subject;

	if (end->state != END_READY)
		return;
	end->to_say = 1 + (uint32_t)random_below(chance(10) ? 2 * QPLINK_CONTROL_QUEUE : 3);
	end->will_finish = chance(75);
	run(end);
}

/* Most connections stay silent, since any message is also a sign of life. */
void control_start(struct end *end)
{
	if (world.weather.mischief && end->attempt->caller->qpn % 16 == 0)
		schedule(random_time(10 * SECOND), &end->process->actor, speak, end);
}
