/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers, durations and sizes as people write them, in the settings and on the command line. */
#ifndef PROTO_TEXT_QUANTITY_H
#define PROTO_TEXT_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

#define UNIT_NAMES_MAX 5

/* Lists go from large to small and end with a factor of 0. The first name is the one to print. */
struct unit {
	uint64_t factor;
	const char *names[UNIT_NAMES_MAX];
};

/* Their smallest units are the microsecond and the byte. */
extern const struct unit time_units[], size_units[];

/* Reads a whole number, in decimal or after 0x, and nothing else. */
bool number_parse(const char *text, uint64_t *number);

/* Reads "250ms" or "1.5 s" exactly: a fraction of the smallest unit is refused, not rounded. */
bool quantity_parse(const char *text, const struct unit *units, uint64_t *number);

#endif
