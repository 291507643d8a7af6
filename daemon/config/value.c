// SPDX-License-Identifier: BSD-2-Clause
/* What values of every type have in common: lists, and the word for an empty field. */
#include "daemon/config/value.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>

#define ITEM_SEPARATORS ", \t"

struct value_text value_printf(const char *format, ...)
{
	struct value_text out;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(out.text, sizeof(out.text), format, arguments);
	va_end(arguments);
	return out;
}

bool value_is_empty(const struct setting *row, const void *field)
{
	const uint8_t *bytes = field;

	return !bytes[0] && !memcmp(bytes, bytes + 1, row->size - 1);
}

static bool parse_list(const struct setting *row, const char *text, void *field)
{
	text += strspn(text, ITEM_SEPARATORS);
	do {
		const size_t length = strcspn(text, ITEM_SEPARATORS);
		struct value_text item = value_printf("%.*s", (int)length, text);

		if (length >= sizeof(item.text) || !row->type->parse(row, item.text, field))
			return false;
		text += length;
		text += strspn(text, ITEM_SEPARATORS);
	} while (*text);
	return true;
}

bool value_parse(const struct setting *row, const char *text, void *field)
{
	/* Equal values must be equal bytes, whatever the field held before. */
	if (!row->type->is_list)
		memset(field, 0, row->size);
	if (row->optional && !strcasecmp(text, row->initial))
		return value_is_empty(row, field);
	return row->type->is_list ? parse_list(row, text, field) :
				    row->type->parse(row, text, field);
}

uint32_t value_lines(const struct setting *row, const void *field)
{
	const uint32_t *count = field;

	return row->type->is_list && *count ? *count : 1;
}

static bool needs_quotes(const char *text)
{
	for (; *text; text++)
		if (!isgraph((unsigned char)*text) || strchr("#;'", *text))
			return true;
	return false;
}

struct value_text value_format(const struct setting *row, const void *field, uint32_t line)
{
	struct value_text plain;

	if (row->optional && value_is_empty(row, field))
		return value_printf("%s", row->initial);
	plain = row->type->format(row, field, line);
	return needs_quotes(plain.text) ? value_printf("\"%s\"", plain.text) : plain;
}

struct value_text value_describe(const struct setting *row)
{
	const struct value_text allowed = row->type->describe(row);

	return row->optional ? value_printf("%s, or %s", allowed.text, row->initial) : allowed;
}

struct value_text override_name(const struct qp_override *override)
{
	if (override->kind == OVERRIDE_SUBNET)
		return value_printf(QP_SECTION " subnet %s", subnet_text(&override->subnet).text);
	return value_printf(QP_SECTION " %s %s",
			    override->kind == OVERRIDE_DEVICE ? "device" : "service",
			    override->name);
}

struct value_text value_join(const struct setting *row, const void *field)
{
	struct value_text all = value_format(row, field, 0);

	for (uint32_t line = 1; line < value_lines(row, field); line++) {
		const struct value_text so_far = all;

		all = value_printf("%s, %s", so_far.text, value_format(row, field, line).text);
	}
	return all;
}

struct value_text without_leading_zeros(const char *text)
{
	struct value_text plain = value_printf("%s", text);
	const bool has_fraction = strchr(text, '.') && strchr(text, '.') == strrchr(text, '.');
	char *end = plain.text;

	for (const char *at = plain.text; *at; at++) {
		const bool starts_number = end == plain.text || (!isalnum((unsigned char)end[-1]) &&
								 !(has_fraction && end[-1] == '.'));

		if (!starts_number || *at != '0' || !isdigit((unsigned char)at[1]))
			*end++ = *at;
	}
	*end = '\0';
	return plain;
}
