// SPDX-License-Identifier: BSD-2-Clause
/* A peer's SYNCs make orphans only up to a bound, whichever users they name. */
#include "proto/engine/engine.h"
#include "test/unit/proto_test.h"

#define BOUND 1048576 /* as in doc/security.md */

static struct engine engine;
static unsigned int orphans;

static usec_t now(struct engine *unused)
{
	return SECOND;
}

static void drop(struct peer_link *link, const struct msg *msg)
{
}

static void ignore_greeting(struct peer *peer, const struct address *address)
{
}

static void ignore(struct peer *peer)
{
}

static void count(struct conn *conn)
{
	orphans++;
}

static void syncs_past_the_bound_make_no_orphans(void **state)
{
	static const struct engine_ops ops = { .now = now,
					       .send = drop,
					       .greet = ignore_greeting,
					       .peer_freed = ignore,
					       .orphan = count };
	const struct engine_config config = { .timing = timing, .window = 1024, .max_peers = 1 };
	const struct address from = { .kind = ADDRESS_IP, .bytes = { 1 } };
	struct fault fault;
	struct peer *peer;

	for (enum hs_state held = HS_READY; held <= HS_TIME_WAIT; held++) {
		engine_init(&engine, &ops, &config, &(struct hello){ .epoch = 9 }, 100);
		peer = engine_hello(&engine, &from, &(struct hello){ 1, 1, .epoch = 1 }, &fault);
		engine_link_up(&peer->links[LINK_STREAM]);
		/* Real ones would take a gigabyte under the sanitizers. */
		engine.states[held] = BOUND - 2;
		orphans = 0;
		for (uint32_t n = 1; n <= 5; n++) {
			const struct msg sync = { .op = MSG_SYNC,
						  .src = { n, n },
						  .dst = { n, n } };

			engine_receive(&peer->links[LINK_STREAM], &sync);
		}
		assert_int_equal(orphans, 2);
		assert_int_equal(HASH_CNT(by_local, engine.by_local), 2);
		engine.states[held] -= BOUND - 2;
		engine_destroy(&engine);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(syncs_past_the_bound_make_no_orphans),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
