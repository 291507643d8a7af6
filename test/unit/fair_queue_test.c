// SPDX-License-Identifier: BSD-2-Clause
/* The fair queue: whose turn it is, and who makes room. */
#include "daemon/conn/fair_queue.h"
#include "test/unit/proto_test.h"

/* Two processes of one host, and one of another with the same number. */
static const struct fair_key senders[] = { { 1, 1 }, { 1, 2 }, { 2, 1 } };

static struct fair_queue queue;
static struct fair_item items[10];
static size_t added;

/* A letter is a sender. Items are numbered in order of arrival. */
static void add(const char *letters)
{
	for (; *letters; letters++)
		assert_true(fair_queue_add(&queue, &senders[*letters - 'a'], &items[added++]));
}

static void assert_takes(const char *numbers)
{
	for (; *numbers; numbers++) {
		const uint32_t length = queue.length;
		const struct fair_item *item = fair_queue_take(&queue);

		assert_ptr_equal(item, &items[*numbers - '0']);
		assert_null(item->flow);
		assert_int_equal(queue.length, length - 1);
	}
}

static struct fair_item *victim_for(char letter)
{
	return fair_queue_victim(&queue, &senders[letter - 'a']);
}

static int must_be_empty(void **state)
{
	added = 0;
	return fair_queue_take(&queue) || victim_for('a') || queue.length || queue.by_key;
}

static void one_sender_is_served_in_order(void **state)
{
	add("aaa");
	assert_takes("012");
}

static void a_storm_delays_only_its_sender(void **state)
{
	add("aaaabcb");
	assert_takes("0451623");
}

static void a_sender_that_returns_joins_the_back(void **state)
{
	add("abbc");
	assert_takes("0");
	add("a");
	assert_takes("1342");
}

static void removing_an_item_leaves_the_turns_as_they_were(void **state)
{
	add("aaabcc");
	fair_queue_remove(&queue, &items[1]);
	fair_queue_remove(&queue, &items[3]);
	assert_null(items[3].flow);
	assert_takes("0425");
}

static void the_newest_item_of_the_longest_flow_makes_room(void **state)
{
	add("abbab");
	assert_ptr_equal(victim_for('c'), &items[4]);
	assert_takes("01324");
}

static void nobody_makes_room_only_to_swap_places(void **state)
{
	add("a");
	assert_null(victim_for('b'));
	add("ab");
	assert_null(victim_for('a'));
	assert_null(victim_for('b'));
	add("a");
	assert_ptr_equal(victim_for('b'), &items[3]);
	assert_takes("0213");
}

#define TEST(name) cmocka_unit_test_teardown(name, must_be_empty)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(one_sender_is_served_in_order),
		TEST(a_storm_delays_only_its_sender),
		TEST(a_sender_that_returns_joins_the_back),
		TEST(removing_an_item_leaves_the_turns_as_they_were),
		TEST(the_newest_item_of_the_longest_flow_makes_room),
		TEST(nobody_makes_room_only_to_swap_places),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
