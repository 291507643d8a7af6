// SPDX-License-Identifier: BSD-2-Clause
/* What can be asked of settings once they are loaded. */
#include "daemon/config/settings.h"

#include "daemon/config/value.h"

#include <string.h>

static const void *field_at(const void *base, size_t offset)
{
	return (const char *)base + offset;
}

static void print_setting(const struct setting *row, const void *field, FILE *out)
{
	for (uint32_t line = 0; line < value_lines(row, field); line++)
		fprintf(out, "%s = %s\n", row->key, value_format(row, field, line).text);
}

static void print_override(const struct qp_override *override, FILE *out)
{
	fprintf(out, "\n%s\n", override_header(override).text);
	for_each_setting(row) {
		if (!strcmp(row->section, QP_SECTION) &&
		    number_load(row, field_at(&override->mask, setting_qp_offset(row))))
			print_setting(row, field_at(&override->values, setting_qp_offset(row)),
				      out);
	}
}

void settings_print(const struct settings *settings, FILE *out)
{
	for_each_setting(row) {
		if (setting_starts_section(row))
			fprintf(out, "%s[%s]\n", row == setting_table ? "" : "\n", row->section);
		print_setting(row, field_at(settings, row->offset), out);
	}
	for (uint32_t i = 0; i < settings->override_count; i++)
		print_override(&settings->overrides[i], out);
}

unsigned int settings_keep_fixed(struct settings *fresh, const struct settings *running)
{
	unsigned int kept = 0;

	for_each_setting(row) {
		const void *current = field_at(running, row->offset);
		void *wanted = (char *)fresh + row->offset;

		if (!row->needs_restart || !memcmp(wanted, current, row->size))
			continue;
		log_warn("%s.%s = %s needs a restart; until then it stays %s", row->section,
			 row->key, value_format(row, wanted, 0).text,
			 value_format(row, current, 0).text);
		memcpy(wanted, current, row->size);
		kept++;
	}
	return kept;
}

static bool has_ip_or_gid(const struct address *peer)
{
	return peer && (peer->kind == ADDRESS_IP || peer->kind == ADDRESS_GID);
}

static bool override_applies(const struct qp_override *override, const char *device,
			     const struct address *peer)
{
	if (override->device[0])
		return device && !strcmp(override->device, device);
	return has_ip_or_gid(peer) && subnet_match(&override->subnet, peer->bytes);
}

static void apply_override(const struct qp_override *override, struct qp_settings *out)
{
	const uint8_t *mask = (const uint8_t *)&override->mask;
	const uint8_t *values = (const uint8_t *)&override->values;
	uint8_t *bytes = (uint8_t *)out;

	for (size_t i = 0; i < sizeof(*out); i++)
		if (mask[i])
			bytes[i] = values[i];
}

void settings_qp(const struct settings *settings, const char *device, const struct address *peer,
		 struct qp_settings *out)
{
	*out = settings->qp;
	for (uint32_t i = 0; i < settings->override_count; i++)
		if (override_applies(&settings->overrides[i], device, peer))
			apply_override(&settings->overrides[i], out);
}

void settings_qp_in_section(const struct settings *settings, const struct qp_override *section,
			    struct qp_settings *out)
{
	*out = settings->qp;
	for (const struct qp_override *wider = settings->overrides; wider < section; wider++)
		if (!wider->device[0] && subnet_match(&wider->subnet, section->subnet.bytes))
			apply_override(wider, out);
	apply_override(section, out);
}

bool settings_allow_peer(const struct settings *settings, const struct address *peer)
{
	const struct subnet_list *allow = &settings->security.allow;

	return allow->count == 0 || (has_ip_or_gid(peer) && subnet_list_match(allow, peer->bytes));
}

/* 0 if the pattern does not match; else the higher, the closer. */
static size_t closeness(const char *pattern, const char *service)
{
	const size_t stem = strcspn(pattern, "*");

	if (!pattern[stem])
		return strcmp(pattern, service) ? 0 : SIZE_MAX;
	return strncmp(pattern, service, stem) ? 0 : stem + 1;
}

bool settings_allow_service(const struct settings *settings, const char *service, uid_t user)
{
	const struct reservation_list *list = &settings->security.reserve;
	bool allowed = true;
	size_t closest = 0;

	for (uint32_t i = 0; i < list->count; i++) {
		const size_t match = closeness(list->items[i].service, service);

		if (match > closest) {
			closest = match;
			allowed = false;
		}
		if (match == closest && list->items[i].user.id == user)
			allowed = true;
	}
	return allowed;
}
