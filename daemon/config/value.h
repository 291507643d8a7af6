/* SPDX-License-Identifier: BSD-2-Clause */
/* The types of settings: how each is read, written and explained. */
#ifndef DAEMON_CONFIG_VALUE_H
#define DAEMON_CONFIG_VALUE_H

#include "daemon/config/table.h"
#include "proto/base/timing.h"
#include "proto/text/quantity.h"

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

struct value_text {
	char text[SETTINGS_PATH_SIZE + 2];
};

/*
 * A list's field starts with a uint32_t count. Its parse() appends one item, and its format()
 * writes the item at @index. Other types replace the field and ignore @index.
 */
struct value_type {
	bool (*parse)(const struct setting *row, const char *text, void *field);
	struct value_text (*format)(const struct setting *row, const void *field, uint32_t index);
	struct value_text (*describe)(const struct setting *row);
	const struct unit *units;
	bool is_list;
	bool later_option_replaces; /* a second -o replaces the list, as it did the single value
				       of 1.0.0 */
};

/* Stored as integers of the field's size. */
extern const struct value_type type_number, type_hex, type_duration, type_size, type_choice;

extern const struct value_type type_path, type_devices, type_addresses, type_group;
extern const struct value_type type_subnets, type_reservations;

struct value_text value_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));

uint64_t number_load(const struct setting *row, const void *field);

bool device_name_valid(const char *name);

/* A service's name, or the start of one followed by '*'. */
bool service_pattern_valid(const char *pattern);

/* The text with no zero leading any of its numbers. */
struct value_text without_leading_zeros(const char *text);

/* Whether an optional setting has the value that its default stands for. */
bool value_is_empty(const struct setting *row, const void *field);

/* Sets the field, or adds to it if it is a list. Returns false if the text is not allowed. */
bool value_parse(const struct setting *row, const char *text, void *field);

/* The lines that the field takes in a file, at least 1, and the value on each. */
uint32_t value_lines(const struct setting *row, const void *field);
struct value_text value_format(const struct setting *row, const void *field, uint32_t line);

/* All of those lines' values, with commas between them, as far as there is room. */
struct value_text value_join(const struct setting *row, const void *field);

/* The allowed values, as a phrase that can follow "must be". */
struct value_text value_describe(const struct setting *row);

/* What stands between the brackets of the override's section. */
struct value_text override_name(const struct qp_override *override);

#endif
