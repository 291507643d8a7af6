// SPDX-License-Identifier: BSD-2-Clause
/* Reads numbers, with or without a unit. */
#include "proto/text/quantity.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define DIGITS_MAX 15 /* so that no number overflows */
#define MILLION UINT64_C(1000000)

const struct unit time_units[] = {
	{ 86400 * MILLION, { "d", "day", "days" } },
	{ 3600 * MILLION, { "h", "hr", "hour", "hours" } },
	{ 60 * MILLION, { "min", "m", "mins", "minute", "minutes" } },
	{ MILLION, { "s", "sec", "secs", "second", "seconds" } },
	{ 1000, { "ms", "msec", "millisecond", "milliseconds" } },
	{ 1, { "us", "usec", "microsecond", "microseconds" } },
	{ 0, { NULL } },
};

/* KB and MB are left out because people disagree on what they mean. */
const struct unit size_units[] = {
	{ 1 << 30, { "GiB", "G" } },
	{ 1 << 20, { "MiB", "M" } },
	{ 1 << 10, { "KiB", "K" } },
	{ 1, { "B", "bytes", "" } },
	{ 0, { NULL } },
};

bool number_parse(const char *text, uint64_t *number)
{
	const bool hex = !strncasecmp(text, "0x", 2);
	const char *digits = hex ? text + 2 : text;
	const size_t count = strspn(digits, hex ? DIGITS "abcdefABCDEF" : DIGITS);

	if (count == 0 || count > DIGITS_MAX || digits[count])
		return false;
	/* Some would mean 010 as eight and others as ten. */
	if (!hex && count > 1 && digits[0] == '0')
		return false;
	*number = strtoull(digits, NULL, hex ? 16 : 10);
	return true;
}

static uint64_t unit_factor(const struct unit *unit, const char *name)
{
	for (; unit->factor; unit++)
		for (size_t i = 0; i < UNIT_NAMES_MAX && unit->names[i]; i++)
			if (!strcasecmp(name, unit->names[i]))
				return unit->factor;
	return 0;
}

bool quantity_parse(const char *text, const struct unit *units, uint64_t *number)
{
	const size_t whole = strspn(text, DIGITS);
	const size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
	const char *rest = text + whole + (fraction ? fraction + 1 : 0);
	const uint64_t factor = unit_factor(units, rest + strspn(rest, " \t"));
	uint64_t divisor = 1;

	*number = 0;
	if (!strcmp(text, "0"))
		return true;
	if (!factor || whole + fraction == 0 || whole + fraction > DIGITS_MAX)
		return false;
	for (const char *digit = text; digit < rest; digit++)
		if (*digit != '.')
			*number = 10 * *number + (uint64_t)(*digit - '0');
	for (size_t i = 0; i < fraction; i++)
		divisor *= 10;
	if (__builtin_mul_overflow(*number, factor, number) || *number % divisor)
		return false;
	*number /= divisor;
	return true;
}
