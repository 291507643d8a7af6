// SPDX-License-Identifier: BSD-2-Clause
/* Writes settings out, and compares two sets of them. */
#include "daemon/config/value.h"

#include <stdlib.h>

struct printer {
	FILE *out;
	struct value_text section;
};

static const void *field_of(const struct settings *settings, const struct setting *row)
{
	return (const char *)settings + row->offset;
}

void settings_each(const struct settings *settings,
		   void (*use)(const struct setting_line *line, void *arg), void *arg)
{
	for_each_setting(row) {
		const void *field = field_of(settings, row);

		for (uint32_t line = 0; line < value_lines(row, field); line++) {
			const struct value_text value = value_format(row, field, line);

			use(&(struct setting_line){ row->section, row->key, value.text,
						    !strcmp(value.text, row->initial) },
			    arg);
		}
	}
	for (uint32_t i = 0; i < settings->override_count; i++) {
		const struct value_text section = override_name(&settings->overrides[i]);

		for_each_setting(row) {
			const void *field = override_field(&settings->overrides[i], row);

			if (field)
				use(&(struct setting_line){ section.text, row->key,
							    value_format(row, field, 0).text },
				    arg);
		}
	}
}

static void print_line(const struct setting_line *line, void *arg)
{
	struct printer *printer = arg;

	if (strcmp(line->section, printer->section.text) != 0) {
		fprintf(printer->out, "%s[%s]\n", printer->section.text[0] ? "\n" : "",
			line->section);
		printer->section = value_printf("%s", line->section);
	}
	fprintf(printer->out, "%s = %s\n", line->key, line->value);
}

void settings_print(const struct settings *settings, FILE *out)
{
	settings_each(settings, print_line, &(struct printer){ .out = out });
}

unsigned int settings_keep_fixed(struct settings *fresh, const struct settings *running)
{
	unsigned int kept = 0;

	for_each_setting(row) {
		const void *current = field_of(running, row);
		void *wanted = (char *)fresh + row->offset;

		if (!row->needs_restart || !memcmp(wanted, current, row->size))
			continue;
		log_warn("%s.%s = %s needs a restart; until then it stays %s", row->section,
			 row->key, value_join(row, wanted).text, value_join(row, current).text);
		memcpy(wanted, current, row->size);
		kept++;
	}
	return kept;
}

/* A field is NULL where an override does not set it. A reload's lines are never suppressed. */
static void log_change(const char *section, const struct setting *row, const void *before,
		       const void *after)
{
	if (before && after ? memcmp(before, after, row->size) != 0 : before != after)
		log_write(NULL, LEVEL_INFO, "%s.%s is now %s; it was %s", section, row->key,
			  after ? value_join(row, after).text : "not set",
			  before ? value_join(row, before).text : "not set");
}

static const struct qp_override *same_section(const struct settings *settings,
					      const struct qp_override *override)
{
	return bsearch(override, settings->overrides, settings->override_count, sizeof(*override),
		       overrides_compare);
}

void settings_log_changes(const struct settings *before, const struct settings *after)
{
	for_each_setting(row)
		log_change(row->section, row, field_of(before, row), field_of(after, row));
	for (uint32_t i = 0; i < after->override_count; i++) {
		const struct qp_override *fresh = &after->overrides[i];
		const struct qp_override *old = same_section(before, fresh);

		for_each_setting(row)
			log_change(override_name(fresh).text, row,
				   old ? override_field(old, row) : NULL,
				   override_field(fresh, row));
	}
	for (uint32_t i = 0; i < before->override_count; i++)
		if (!same_section(after, &before->overrides[i]))
			log_write(NULL, LEVEL_INFO, "[%s] is gone",
				  override_name(&before->overrides[i]).text);
}
