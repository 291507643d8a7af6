// SPDX-License-Identifier: BSD-2-Clause
/* Finds a setting by its name, or by one that is nearly right. */
#include "daemon/config/table.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define COMPARED_MAX 64

const struct setting *setting_find(const char *section, const char *key)
{
	for_each_setting(row) {
		if (!strcasecmp(row->section, section) && (!key || !strcasecmp(row->key, key)))
			return row;
	}
	return NULL;
}

bool setting_starts_section(const struct setting *row)
{
	return row == setting_find(row->section, NULL);
}

/* The insertions, deletions and replacements that turn @typed into @name. */
static size_t edit_distance(const char *typed, const char *name)
{
	const size_t length = strnlen(typed, COMPARED_MAX);
	size_t costs[COMPARED_MAX + 1];

	for (size_t i = 0; i <= COMPARED_MAX; i++)
		costs[i] = i;
	for (; *name; name++) {
		size_t diagonal = costs[0]++;

		for (size_t i = 1; i <= length; i++) {
			const bool differs = tolower((unsigned char)typed[i - 1]) != *name;
			const size_t replace = diagonal + differs;
			const size_t insert = MIN(costs[i], costs[i - 1]) + 1;

			diagonal = costs[i];
			costs[i] = MIN(replace, insert);
		}
	}
	return costs[length];
}

const struct setting *setting_suggest(const char *section, const char *key)
{
	const struct setting *best = NULL;
	size_t best_score = SIZE_MAX;

	for_each_setting(row) {
		const char *name = key ? row->key : row->section;
		const size_t distance = edit_distance(key ? key : section, name);
		/* Between keys that are equally near, the section decides. */
		const size_t score = 2 * distance + (strcasecmp(row->section, section) != 0);

		if (distance <= (strlen(name) + 2) / 3 && score < best_score) {
			best = row;
			best_score = score;
		}
	}
	return best;
}
