// SPDX-License-Identifier: BSD-2-Clause
/* Control messages between two mailboxes, over a channel that loses, repeats and reorders. */
#include "proto/ipc/mailbox.h"

#include <stdlib.h>

#include "test/unit/proto_test.h"

#define MESSAGES 500
#define IN_FLIGHT 16

struct side {
	struct mailbox mailbox;
	uint32_t put, taken;
	struct {
		size_t size;
		uint8_t bytes[MAILBOX_FRAME_MAX];
	} frames[IN_FLIGHT]; /* on their way to the other side */
};

static unsigned int seed;

static unsigned int below(unsigned int limit)
{
	return (unsigned int)rand_r(&seed) % limit;
}

/* A frame takes the place of another, which is then lost, and is delivered any number of times. */
static void act(struct side *side, struct side *other, usec_t now)
{
	const unsigned int delivered = below(IN_FLIGHT);
	uint8_t buffer[MAILBOX_FRAME_MAX];
	struct letter *letter = below(4) ? NULL : mailbox_take(&side->mailbox);
	struct bytes frame;

	if (letter) {
		assert_memory_equal(letter->data, &side->taken, sizeof(side->taken));
		assert_int_equal(letter->is_last, ++side->taken == MESSAGES);
		free(letter);
	}
	if (side->put < MESSAGES && mailbox_has_room(&side->mailbox)) {
		assert_true(mailbox_put(&side->mailbox,
					(struct bytes){ (uint8_t *)&side->put, sizeof(side->put) },
					side->put == MESSAGES - 1));
		side->put++;
	}
	assert_in_range(side->put - other->taken, 0, QPLINK_CONTROL_QUEUE);
	while ((frame = mailbox_next_frame(&side->mailbox, now, buffer)).size) {
		const unsigned int slot = below(IN_FLIGHT);

		side->frames[slot].size = frame.size;
		memcpy(side->frames[slot].bytes, frame.data, frame.size);
	}
	mailbox_receive(&other->mailbox, (struct bytes){ side->frames[delivered].bytes,
							 side->frames[delivered].size });
}

static bool is_over(const struct side *side)
{
	return mailbox_is_done(&side->mailbox) && side->taken == MESSAGES;
}

static void each_message_arrives_once_and_in_order_while_the_counts_wrap(void **state)
{
	for (unsigned int run = 0; run < 5; run++) {
		const uint32_t start = UINT32_MAX - 100 * run;
		struct side one = { .mailbox = { .queued = start,
						 .sent = start,
						 .confirmed = start,
						 .taken_by_peer = start,
						 .received = start,
						 .taken = start } };
		struct side other = one;

		seed = run;
		for (usec_t now = 1; !is_over(&one) || !is_over(&other); now += 50 * MILLISECOND) {
			assert_true(now < 20000 * SECOND); /* it has not come to a halt */
			act(&one, &other, now);
			act(&other, &one, now);
		}
	}
}

static void a_frame_has_these_bytes(void **state)
{
	static const uint8_t expected[] = { 0, 0, 0, 5, 0, 0, 0, 4, 3, 0, 0, 0, 0, 0, 2, 'o', 'k' };
	struct mailbox mailbox = { .received = 5, .taken = 4 };
	uint8_t buffer[MAILBOX_FRAME_MAX];

	mailbox_put(&mailbox, (struct bytes){ (const uint8_t *)"ok", 2 }, true);
	assert_int_equal(mailbox_next_frame(&mailbox, 1, buffer).size, sizeof(expected));
	assert_memory_equal(buffer, expected, sizeof(expected));
	mailbox_clear(&mailbox);
}

static void a_sender_that_ignores_the_limit_fills_no_more_than_the_queue(void **state)
{
	struct mailbox mailbox = { 0 };

	for (uint8_t number = 0; number < 100; number++) {
		const uint8_t frame[] = { 0, 0, 0, 9, 0, 0, 0, 9, 2, 0, 0, 0, number, 0, 0 };

		mailbox_receive(&mailbox, (struct bytes){ frame, sizeof(frame) });
	}
	assert_int_equal(mailbox.received,
			 QPLINK_CONTROL_QUEUE + 1); /* there is room for a last one */
	assert_int_equal(mailbox.confirmed, 0);
	mailbox_clear(&mailbox);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_message_arrives_once_and_in_order_while_the_counts_wrap),
		cmocka_unit_test(a_frame_has_these_bytes),
		cmocka_unit_test(a_sender_that_ignores_the_limit_fills_no_more_than_the_queue),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
