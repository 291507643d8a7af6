/* SPDX-License-Identifier: BSD-2-Clause */
/* The types of settings: how each is read, written and explained. */
#ifndef DAEMON_CONFIG_VALUE_H
#define DAEMON_CONFIG_VALUE_H

#include "daemon/config/table.h"

#define MILLISECOND UINT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

struct value_text {
	char text[SETTINGS_PATH_SIZE + 2];
};

struct unit;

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
};

/* Stored as integers of the field's size. */
extern const struct value_type type_number, type_hex, type_duration, type_size, type_choice;

extern const struct value_type type_path, type_device, type_address, type_group;
extern const struct value_type type_subnets, type_reservations;

struct value_text value_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Reads a whole number, in decimal or after 0x, and nothing else. */
bool number_parse(const char *text, uint64_t *number);
uint64_t number_load(const struct setting *row, const void *field);

bool device_name_valid(const char *name);

/* Whether an optional setting has the value that its default stands for. */
bool value_is_empty(const struct setting *row, const void *field);

/* Sets the field, or adds to it if it is a list. Returns false if the text is not allowed. */
bool value_parse(const struct setting *row, const char *text, void *field);

/* The lines that the field takes in a file, at least 1, and the value on each. */
uint32_t value_lines(const struct setting *row, const void *field);
struct value_text value_format(const struct setting *row, const void *field, uint32_t line);

/* The allowed values, as a phrase that can follow "must be". */
struct value_text value_describe(const struct setting *row);

/* The line that opens the override's section. */
struct value_text override_header(const struct qp_override *override);

#endif
