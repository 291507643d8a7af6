// SPDX-License-Identifier: BSD-2-Clause
/* What can be asked of settings once they are loaded. */
#include "daemon/config/settings.h"

#include "daemon/config/value.h"

#include <string.h>

static bool has_ip_or_gid(const struct address *peer)
{
	return peer && (peer->kind == ADDRESS_IP || peer->kind == ADDRESS_GID);
}

size_t service_stem(const char *service, uint8_t ip[GID_SIZE])
{
	const char *at = strrchr(service, '@');

	return at && ip_parse(ip, at + 1) ? (size_t)(at - service) : strlen(service);
}

/* A pattern is wider than a longer one, and than the whole name that it begins with. */
static size_t name_narrowness(const char *pattern)
{
	const size_t stem = strcspn(pattern, "*");

	return 2 * stem + (pattern[stem] ? 1 : 2);
}

/* 0 if the pattern does not match; else the higher, the closer. NAME matches NAME@ADDRESS too. */
static size_t closeness(const char *pattern, const char *service)
{
	const size_t stem = strcspn(pattern, "*");

	if (strncmp(pattern, service, stem) != 0)
		return 0;
	if (pattern[stem] || !service[stem] ||
	    service_stem(service, (uint8_t[GID_SIZE]){ 0 }) == stem)
		return name_narrowness(pattern);
	return 0;
}

static bool override_applies(const struct qp_override *override, struct qp_scope scope)
{
	if (override->kind == OVERRIDE_DEVICE)
		return scope.device && !strcmp(override->name, scope.device);
	if (override->kind == OVERRIDE_SERVICE)
		return scope.service && closeness(override->name, scope.service);
	return has_ip_or_gid(scope.peer) && subnet_match(&override->subnet, scope.peer->bytes);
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

void settings_qp(const struct settings *settings, struct qp_scope scope, struct qp_settings *out)
{
	*out = settings->qp;
	for (uint32_t i = 0; i < settings->override_count; i++)
		if (override_applies(&settings->overrides[i], scope))
			apply_override(&settings->overrides[i], out);
}

const struct qp_override *settings_qp_source(const struct settings *settings, struct qp_scope scope,
					     const char *key)
{
	const struct setting *row = setting_find(QP_SECTION, key);

	for (uint32_t i = settings->override_count; i--;) {
		const struct qp_override *override = &settings->overrides[i];

		if (override_applies(override, scope) && override_field(override, row))
			return override;
	}
	return NULL;
}

const struct qp_override *settings_service_section(const struct settings *settings,
						   const char *service)
{
	for (uint32_t i = settings->override_count; i--;)
		if (override_applies(&settings->overrides[i],
				     (struct qp_scope){ .service = service }))
			return &settings->overrides[i];
	return NULL;
}

bool device_list_has(const struct device_list *list, const char *name)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i], name))
			return true;
	return !list->count;
}

void settings_qp_in_section(const struct settings *settings, const struct qp_override *section,
			    struct qp_settings *out)
{
	struct address peer = { .kind = ADDRESS_IP };
	const struct qp_scope scope = { section->name, &peer, section->name };

	memcpy(peer.bytes, section->subnet.bytes, GID_SIZE);
	*out = settings->qp;
	for (const struct qp_override *wider = settings->overrides; wider < section; wider++)
		if (wider->kind == section->kind && override_applies(wider, scope))
			apply_override(wider, out);
	apply_override(section, out);
}

bool settings_allow_peer(const struct settings *settings, const struct address *peer)
{
	const struct subnet_list *allow = &settings->security.allow;

	return allow->count == 0 || (has_ip_or_gid(peer) && subnet_list_match(allow, peer->bytes));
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

static int narrowness(const struct qp_override *override)
{
	if (override->kind == OVERRIDE_SUBNET)
		return override->subnet.prefix;
	return override->kind == OVERRIDE_SERVICE ? (int)name_narrowness(override->name) : 0;
}

int overrides_compare(const void *left, const void *right)
{
	const struct qp_override *a = left, *b = right;

	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	if (narrowness(a) != narrowness(b))
		return narrowness(a) - narrowness(b);
	return strcmp(a->name, b->name) ?: memcmp(a->subnet.bytes, b->subnet.bytes, GID_SIZE);
}
