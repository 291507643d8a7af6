/* SPDX-License-Identifier: BSD-2-Clause */
/* The one description of every setting, from which they are read, printed and documented. */
#ifndef DAEMON_CONFIG_TABLE_H
#define DAEMON_CONFIG_TABLE_H

#include "daemon/config/settings.h"

#include <stddef.h>
#include <string.h>

#define QP_SECTION "qp"

struct value_type;

struct choice {
	const char *word; /* NULL ends a list; of several for one value, the first is printed */
	uint32_t value;
};

struct setting {
	const char *section;
	const char *key;
	size_t offset; /* in struct settings */
	size_t size;
	const struct value_type *type;
	const char *initial; /* the default, as it would be written */
	uint64_t min;
	uint64_t max;
	const struct choice *choices;
	bool optional; /* the default is a word that stands for an empty field */
	bool needs_restart;
	const char *help;
};

/* Rows of one section are adjacent. */
extern const struct setting setting_table[];
extern const size_t setting_count;

#define for_each_setting(row) \
	for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)

/* Ignores case. With a NULL @key, finds the section's first row. */
const struct setting *setting_find(const char *section, const char *key);

/* The row that a wrong name was probably meant to be, or NULL. @key may be NULL, as above. */
const struct setting *setting_suggest(const char *section, const char *key);

bool setting_starts_section(const struct setting *row);

/* Where a row of [qp] lies in struct qp_settings. */
static inline size_t setting_qp_offset(const struct setting *row)
{
	return row->offset - offsetof(struct settings, qp);
}

/* The value that an override gives a row, or NULL if it gives none. */
static inline const void *override_field(const struct qp_override *override,
					 const struct setting *row)
{
	if (strcmp(row->section, QP_SECTION) != 0 ||
	    !((const uint8_t *)&override->mask)[setting_qp_offset(row)])
		return NULL;
	return (const char *)&override->values + setting_qp_offset(row);
}

/* Orders overrides from the weakest to the strongest, for qsort(). 0 means the same section. */
int overrides_compare(const void *left, const void *right);

#endif
