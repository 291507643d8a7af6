// SPDX-License-Identifier: BSD-2-Clause
/* The types that are stored as integers: numbers, quantities with a unit, and choices. */
#include "daemon/config/value.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

uint64_t number_load(const struct setting *row, const void *field)
{
	switch (row->size) {
	case sizeof(uint8_t):
		return *(const uint8_t *)field;
	case sizeof(uint16_t):
		return *(const uint16_t *)field;
	case sizeof(uint32_t):
		return *(const uint32_t *)field;
	default:
		return *(const uint64_t *)field;
	}
}

static void store(const struct setting *row, void *field, uint64_t number)
{
	switch (row->size) {
	case sizeof(uint8_t):
		*(uint8_t *)field = (uint8_t)number;
		break;
	case sizeof(uint16_t):
		*(uint16_t *)field = (uint16_t)number;
		break;
	case sizeof(uint32_t):
		*(uint32_t *)field = (uint32_t)number;
		break;
	default:
		*(uint64_t *)field = number;
	}
}

static bool store_in_range(const struct setting *row, void *field, uint64_t number)
{
	if (number < row->min || number > row->max)
		return false;
	store(row, field, number);
	return true;
}

static bool parse_number(const struct setting *row, const char *text, void *field)
{
	uint64_t number;

	return number_parse(text, &number) && store_in_range(row, field, number);
}

static struct value_text format_number(const struct setting *row, const void *field, uint32_t index)
{
	return value_printf(row->type == &type_hex ? "%#" PRIx64 : "%" PRIu64,
			    number_load(row, field));
}

static struct value_text describe_number(const struct setting *row)
{
	return value_printf(row->type == &type_hex ? "a number from %#" PRIx64 " to %#" PRIx64 :
						     "a whole number from %" PRIu64 " to %" PRIu64,
			    row->min, row->max);
}

static bool parse_quantity(const struct setting *row, const char *text, void *field)
{
	uint64_t number;

	return quantity_parse(text, row->type->units, &number) &&
	       store_in_range(row, field, number);
}

static struct value_text quantity_text(const struct setting *row, uint64_t number)
{
	const struct unit *unit = row->type->units;

	if (number == 0)
		return value_printf("0");
	while (number % unit->factor)
		unit++;
	return value_printf("%" PRIu64 "%s", number / unit->factor, unit->names[0]);
}

static struct value_text format_quantity(const struct setting *row, const void *field,
					 uint32_t index)
{
	return quantity_text(row, number_load(row, field));
}

static struct value_text describe_duration(const struct setting *row)
{
	return value_printf("a duration from %s to %s, with a unit (us, ms, s, min, h or d)",
			    quantity_text(row, row->min).text, quantity_text(row, row->max).text);
}

static struct value_text describe_size(const struct setting *row)
{
	return value_printf("a size from %s to %s, in bytes, KiB, MiB or GiB",
			    quantity_text(row, row->min).text, quantity_text(row, row->max).text);
}

static bool parse_choice(const struct setting *row, const char *text, void *field)
{
	for (const struct choice *choice = row->choices; choice->word; choice++) {
		if (!strcasecmp(text, choice->word)) {
			store(row, field, choice->value);
			return true;
		}
	}
	return false;
}

static const struct choice *choice_of(const struct setting *row, uint64_t value)
{
	const struct choice *choice = row->choices;

	while (choice[1].word && choice->value != value)
		choice++;
	return choice;
}

static struct value_text format_choice(const struct setting *row, const void *field, uint32_t index)
{
	return value_printf("%s", choice_of(row, number_load(row, field))->word);
}

static struct value_text describe_choice(const struct setting *row)
{
	struct value_text out = value_printf("one of %s", row->choices->word);

	for (const struct choice *choice = row->choices + 1; choice->word; choice++) {
		const struct value_text so_far = out;

		if (choice == choice_of(row, choice->value))
			out = value_printf("%s, %s", so_far.text, choice->word);
	}
	return out;
}

const struct value_type type_number = {
	.parse = parse_number,
	.format = format_number,
	.describe = describe_number,
};

const struct value_type type_hex = {
	.parse = parse_number,
	.format = format_number,
	.describe = describe_number,
};

const struct value_type type_duration = {
	.parse = parse_quantity,
	.format = format_quantity,
	.describe = describe_duration,
	.units = time_units,
};

const struct value_type type_size = {
	.parse = parse_quantity,
	.format = format_quantity,
	.describe = describe_size,
	.units = size_units,
};

const struct value_type type_choice = {
	.parse = parse_choice,
	.format = format_choice,
	.describe = describe_choice,
};
