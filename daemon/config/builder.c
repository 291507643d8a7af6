// SPDX-License-Identifier: BSD-2-Clause
/* Gives sections and keys their meaning, and says what is wrong with those that have none. */
#include "daemon/config/builder.h"

#include "daemon/config/ini.h"
#include "daemon/config/value.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define KEY_CREDENTIAL "qplink.key"
#define LEADING_ZERO "has a leading zero, which could mean octal; for decimal, write %.200s"

/* Where a row was set. */
struct origin {
	/* In the current source, else 0: first in the plain section, then in each override. */
	unsigned int lines[1 + QP_OVERRIDES_MAX];
	struct value_text source; /* the last to set it in the plain section */
};

struct builder {
	struct settings *settings;
	struct ini_place place;
	const char *section;
	struct qp_override *override; /* if the section is one */
	struct origin origins[];      /* by row */
};

/* The first of each pair must not exceed the second. */
static const struct {
	const char *section, *lower, *upper;
} orderings[] = {
	{ "ud", "retry_min", "retry_initial" },
	{ "ud", "retry_initial", "retry_max" },
	{ QP_SECTION, "min_rd_out", "max_rd_out" },
};

static void *plain_field(const struct builder *builder, const struct setting *row)
{
	return (char *)builder->settings + row->offset;
}

/* The keys of @section, or the sections if it is NULL. */
static struct value_text known_names(const char *section)
{
	struct value_text names = { "" };

	for_each_setting(row) {
		const struct value_text so_far = names;

		if (section ? !strcmp(row->section, section) : setting_starts_section(row))
			names = value_printf("%s%s%s", so_far.text, so_far.text[0] ? ", " : "",
					     section ? row->key : row->section);
	}
	return names;
}

static bool unknown_section(const struct builder *builder, const char *name)
{
	const struct setting *near = setting_suggest(name, NULL);

	if (near)
		return ini_fail(&builder->place, "unknown section [%.80s]; did you mean [%s]?",
				name, near->section);
	return ini_fail(&builder->place, "unknown section [%.80s]; the sections are %s", name,
			known_names(NULL).text);
}

static bool unknown_key(const struct builder *builder, const char *key)
{
	const char *section = builder->section;
	const struct setting *near = setting_suggest(section ? section : "", key);
	const struct value_text problem =
		section ? value_printf("unknown key '%.80s' in [%s]", key, section) :
			  value_printf("'%.80s' stands before any [SECTION]", key);

	if (near)
		return ini_fail(&builder->place, "%s; did you mean %s in [%s]?", problem.text,
				near->key, near->section);
	return ini_fail(&builder->place, "%s; the %s are %s", problem.text,
			section ? "keys" : "sections", known_names(section).text);
}

static bool read_override(struct builder *builder, const char *kind, const char *name,
			  struct qp_override *override)
{
	const struct value_text plain = without_leading_zeros(name);

	if (!strcasecmp(kind, "device") && device_name_valid(name)) {
		override->kind = OVERRIDE_DEVICE;
	} else if (!strcasecmp(kind, "service") && service_pattern_valid(name) &&
		   !strpbrk(name, "]'\"\\")) {
		override->kind = OVERRIDE_SERVICE;
	} else if (!strcasecmp(kind, "subnet") && subnet_parse(&override->subnet, name)) {
		override->kind = OVERRIDE_SUBNET;
		return true;
	} else if (!strcasecmp(kind, "subnet") && subnet_parse(&override->subnet, plain.text)) {
		return ini_fail(&builder->place, "'%.80s' " LEADING_ZERO, name, plain.text);
	} else {
		return ini_fail(
			&builder->place,
			"'%.20s %.80s' must be 'device NAME', 'service NAME' without quotes, or 'subnet ADDRESS/PREFIX' "
			"with no host bits set",
			kind, name);
	}
	snprintf(override->name, sizeof(override->name), "%s", name);
	return true;
}

static bool enter_override(struct builder *builder, const char *kind, const char *name)
{
	struct settings *settings = builder->settings;
	struct qp_override wanted = { 0 };

	if (!read_override(builder, kind, name, &wanted))
		return false;
	for (uint32_t i = 0; i < settings->override_count; i++) {
		builder->override = &settings->overrides[i];
		if (!overrides_compare(builder->override, &wanted))
			return true;
	}
	if (settings->override_count == QP_OVERRIDES_MAX)
		return ini_fail(&builder->place, "more than %d device, subnet and service sections",
				QP_OVERRIDES_MAX);
	builder->override = &settings->overrides[settings->override_count++];
	*builder->override = wanted;
	return true;
}

/* Ends the first word of *@text, and leaves *@text at the next. */
static char *take_word(char **text)
{
	char *word = strsep(text, " \t");

	*text = *text ? ini_trim(*text) : word + strlen(word);
	return word;
}

static bool enter_section(void *context, const char *header)
{
	struct builder *builder = context;
	struct value_text copy = value_printf("%s", header);
	char *rest = ini_trim(copy.text);
	const struct setting *first = setting_find(take_word(&rest), NULL);
	const char *kind;

	if (!first || strlen(header) >= sizeof(copy.text) ||
	    (*rest && strcmp(first->section, QP_SECTION) != 0))
		return unknown_section(builder, header);
	builder->section = first->section;
	builder->override = NULL;
	if (!*rest)
		return true;
	kind = take_word(&rest);
	return enter_override(builder, kind, rest);
}

/* Notes that the row is being set here, and returns the field for its value. */
static void *claim_field(struct builder *builder, const struct setting *row)
{
	const struct ini_place *place = &builder->place;
	struct origin *origin = &builder->origins[row - setting_table];
	struct qp_override *override = builder->override;
	unsigned int *line =
		&origin->lines[override ? 1 + (override - builder->settings->overrides) : 0];
	const bool repeated = *line && (place->line || !row->type->later_option_replaces);

	if (override && override->kind == OVERRIDE_SERVICE && !strcmp(row->key, "drive")) {
		ini_fail(
			place,
			"drive cannot be set for a service, since it is settled before a caller names one");
		return NULL;
	}
	if (repeated && place->line && !row->type->is_list) {
		ini_fail(place, "%s.%s is also set on line %u", row->section, row->key, *line);
		return NULL;
	}
	if (repeated && row->type->is_list && value_is_empty(row, plain_field(builder, row))) {
		ini_fail(place, "%s.%s was set to '%s', to which nothing can be added",
			 row->section, row->key, row->initial);
		return NULL;
	}
	*line = place->line ? place->line : 1;
	if (override) {
		memset((char *)&override->mask + setting_qp_offset(row), 0xff, row->size);
		return (char *)&override->values + setting_qp_offset(row);
	}
	origin->source = place->line ? value_printf("%s:%u", place->source, place->line) :
				       value_printf("%s", place->source);
	if (!repeated)
		memset(plain_field(builder, row), 0, row->size);
	return plain_field(builder, row);
}

static bool explain_value(const struct builder *builder, const struct setting *row,
			  const char *value)
{
	const struct value_text plain = without_leading_zeros(value);
	void *scratch = calloc(1, row->size);
	const bool zero_is_to_blame = scratch && strlen(value) < sizeof(plain.text) &&
				      strcmp(plain.text, value) != 0 &&
				      value_parse(row, plain.text, scratch);

	free(scratch);
	if (zero_is_to_blame)
		return ini_fail(&builder->place, "%s.%s = %.200s " LEADING_ZERO, row->section,
				row->key, value, plain.text);
	return ini_fail(&builder->place, "%s.%s cannot be '%.200s'; it must be %s", row->section,
			row->key, value, value_describe(row).text);
}

static bool assign(void *context, const char *key, const char *value)
{
	struct builder *builder = context;
	const struct setting *row = builder->section ? setting_find(builder->section, key) : NULL;
	void *field;

	if (!row)
		return unknown_key(builder, key);
	field = claim_field(builder, row);
	if (!field)
		return false;
	return value_parse(row, value, field) || explain_value(builder, row, value);
}

static void begin_source(struct builder *builder, const char *name)
{
	builder->place.source = name;
	builder->place.line = 0;
	builder->section = NULL;
	builder->override = NULL;
	for (size_t i = 0; i < setting_count; i++)
		memset(builder->origins[i].lines, 0, sizeof(builder->origins[i].lines));
}

static bool add_defaults(struct builder *builder)
{
	begin_source(builder, "the default");
	for_each_setting(row) {
		builder->section = row->section;
		if (!assign(builder, row->key, row->initial))
			return false;
	}
	return true;
}

static bool add_environment(struct builder *builder)
{
	const char *socket = getenv("QPLINK_SOCKET");
	const char *credentials = getenv("CREDENTIALS_DIRECTORY");
	struct value_text key;

	begin_source(builder, "QPLINK_SOCKET");
	builder->section = "daemon";
	if (socket && *socket && !assign(builder, "socket", socket))
		return false;
	if (!credentials)
		return true;
	begin_source(builder, "CREDENTIALS_DIRECTORY");
	builder->section = "security";
	key = value_printf("%s/" KEY_CREDENTIAL, credentials);
	return access(key.text, F_OK) != 0 || assign(builder, "key_file", key.text);
}

struct builder *builder_new(struct settings_error *error)
{
	struct builder *builder =
		calloc(1, sizeof(*builder) + setting_count * sizeof(struct origin));

	snprintf(error->text, sizeof(error->text), "out of memory");
	if (!builder)
		return NULL;
	builder->place.error = error;
	builder->settings = calloc(1, sizeof(*builder->settings));
	if (builder->settings && add_defaults(builder) && add_environment(builder))
		return builder;
	builder_finish(builder, false);
	return NULL;
}

bool builder_add_text(struct builder *builder, const char *name, const char *text, size_t size)
{
	static const struct ini_handlers handlers = { .section = enter_section, .setting = assign };

	begin_source(builder, name);
	return ini_read(&builder->place, text, size, &handlers, builder);
}

static bool add_option(struct builder *builder, char *option)
{
	char *value = option;
	char *name = strsep(&value, "=");
	char *dot = strrchr(name, '.');

	if (!value || !dot)
		return ini_fail(&builder->place, "expected SECTION.KEY=VALUE, not '%.80s'", name);
	*dot = '\0';
	return enter_section(builder, name) && assign(builder, ini_trim(dot + 1), ini_trim(value));
}

bool builder_add_options(struct builder *builder, const char *const *options, size_t count)
{
	bool ok = true;

	begin_source(builder, "option -o");
	for (size_t i = 0; ok && i < count; i++) {
		char *option = strdup(options[i]);

		ok = option ? add_option(builder, option) :
			      ini_fail(&builder->place, "out of memory");
		free(option);
	}
	return ok;
}

static bool check_order(struct builder *builder, const struct setting *lower,
			const struct setting *upper)
{
	const void *low = plain_field(builder, lower);
	const void *high = plain_field(builder, upper);

	if (number_load(lower, low) <= number_load(upper, high))
		return true;
	begin_source(builder, "settings conflict");
	return ini_fail(&builder->place, "%s.%s = %s (%s) must not exceed %s.%s = %s (%s)",
			lower->section, lower->key, value_format(lower, low, 0).text,
			builder->origins[lower - setting_table].source.text, upper->section,
			upper->key, value_format(upper, high, 0).text,
			builder->origins[upper - setting_table].source.text);
}

static bool check_override(struct builder *builder, const struct qp_override *override)
{
	struct qp_settings qp;

	settings_qp_in_section(builder->settings, override, &qp);
	if ((uint32_t)qp.defaults.min_rd_out <= qp.max_rd_out)
		return true;
	begin_source(builder, "settings conflict");
	return ini_fail(
		&builder->place, "min_rd_out = %d%s must not exceed max_rd_out = %u%s in [%s]",
		qp.defaults.min_rd_out, override->mask.defaults.min_rd_out ? "" : " (inherited)",
		qp.max_rd_out, override->mask.max_rd_out ? "" : " (inherited)",
		override_name(override).text);
}

static bool check_required_key(struct builder *builder)
{
	if (!builder->settings->security.require_key || builder->settings->security.key_file[0])
		return true;
	begin_source(builder, "settings conflict");
	return ini_fail(&builder->place,
			"security.require_key is set, but there is no key: set "
			"security.key_file, or provide the systemd credential " KEY_CREDENTIAL);
}

static bool settle(struct builder *builder)
{
	struct settings *settings = builder->settings;
	bool ok = true;

	qsort(settings->overrides, settings->override_count, sizeof(settings->overrides[0]),
	      overrides_compare);
	for (size_t i = 0; ok && i < sizeof(orderings) / sizeof(orderings[0]); i++)
		ok = check_order(builder, setting_find(orderings[i].section, orderings[i].lower),
				 setting_find(orderings[i].section, orderings[i].upper));
	for (uint32_t i = 0; ok && i < settings->override_count; i++)
		ok = check_override(builder, &settings->overrides[i]);
	return ok && check_required_key(builder);
}

struct settings *builder_finish(struct builder *builder, bool ok)
{
	struct settings *settings = builder->settings;

	if (!ok || !settle(builder)) {
		free(settings);
		settings = NULL;
	}
	free(builder);
	return settings;
}
