// SPDX-License-Identifier: BSD-2-Clause
/* One alarm for each id, rung by the thread that reads events. */
#include <time.h>

#include "lib/rdmacm/id.h"

static struct id *alarms; /* the soonest first */

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

void alarm_cancel(struct id *id)
{
	if (id->ring)
		DL_DELETE(alarms, id);
	id->ring = NULL;
}

void alarm_set(struct id *id, int delay_ms, void (*ring)(struct id *id))
{
	struct id *before;

	alarm_cancel(id);
	id->ring = ring;
	id->ring_at_ms = now_ms() + delay_ms;

	/* Its place is nearly always at the end. */
	before = alarms ? alarms->prev : NULL;
	while (before && before->ring_at_ms > id->ring_at_ms)
		before = before == alarms ? NULL : before->prev;
	DL_APPEND_ELEM(alarms, before, id);
}

int alarms_ring(void)
{
	while (alarms) {
		struct id *id = alarms;
		void (*const ring)(struct id * id) = id->ring;
		const int64_t left_ms = id->ring_at_ms - now_ms();

		if (left_ms > 0)
			return (int)left_ms;
		alarm_cancel(id);
		ring(id);
	}
	return QPLINK_FOREVER;
}
