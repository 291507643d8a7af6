// SPDX-License-Identifier: BSD-2-Clause
/* One alarm for each id, run by the thread that reads events. */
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
	if (id->on_alarm)
		DL_DELETE(alarms, id);
	id->on_alarm = NULL;
}

void alarm_set(struct id *id, int delay_ms, void (*on_alarm)(struct id *id))
{
	struct id *before;

	alarm_cancel(id);
	id->on_alarm = on_alarm;
	id->alarm_at_ms = now_ms() + delay_ms;

	/* Its place is nearly always at the end. */
	before = alarms ? alarms->prev : NULL;
	while (before && before->alarm_at_ms > id->alarm_at_ms)
		before = before == alarms ? NULL : before->prev;
	DL_APPEND_ELEM(alarms, before, id);
}

int alarms_run(void)
{
	while (alarms) {
		struct id *id = alarms;
		void (*const on_alarm)(struct id * id) = id->on_alarm;
		const int64_t left_ms = id->alarm_at_ms - now_ms();

		if (left_ms > 0)
			return (int)left_ms;
		alarm_cancel(id);
		on_alarm(id);
	}
	return QPLINK_FOREVER;
}
