/* SPDX-License-Identifier: BSD-2-Clause */
/* Lays rows of fields out for people. A number whose key ends in _ms is shown as a duration. */
#ifndef LIB_CLI_TABLE_H
#define LIB_CLI_TABLE_H

#include <stddef.h>

#include "lib/cli/output.h"

/* Starts out zeroed. Its columns are all the keys that its rows have, in the rows' order. */
struct table {
	struct libscols_table *cells;
	size_t rows;
};

void table_add(struct table *table, const struct field *fields);

/*
 * Prints the rows aligned under a heading; nothing if there are none. If they are wider than the
 * terminal, a MESSAGE or WHY goes below each row, and then columns are left out in the
 * order of @spare: headings, ended by NULL. With "HEADING=VALUE", the column is left out only if no
 * row has another value, so that trouble is never hidden.
 */
void table_print(struct table *table, const char *const *spare);

void table_free(struct table *table);

/* Text after a lead-in, wrapped at the terminal's edge and indented to match. */
void print_paragraph(const char *lead, const char *text);

/* One row, as aligned lines of key and value. */
void print_record(const struct field *fields);

/* One row, as a flushed line of key=value after the time of day. */
void print_log_line(const struct field *fields);

#endif
