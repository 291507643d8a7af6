// SPDX-License-Identifier: BSD-2-Clause
/* The types that name something: files, devices, addresses, subnets, groups and services. */
#include "daemon/config/value.h"

#include <ctype.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

/* Refuses what would not fit, and what could not be written to a file and read back. */
static bool copy_text(char *field, size_t size, const char *text)
{
	const size_t length = strlen(text);

	if (length == 0 || length >= size)
		return false;
	for (size_t i = 0; i < length; i++)
		if (iscntrl((unsigned char)text[i]) || text[i] == '"' || text[i] == '\\')
			return false;
	memcpy(field, text, length + 1);
	return true;
}

/* Also serves a struct account, which starts with its name. */
static struct value_text format_text(const struct setting *row, const void *field, uint32_t index)
{
	return value_printf("%s", (const char *)field);
}

static bool parse_path(const struct setting *row, const char *text, void *field)
{
	/* Nothing expands ~ or $, and a typographic quote is not meant as part of the name. */
	if (!isalnum((unsigned char)text[0]) && !strchr("/._", text[0]))
		return false;
	return copy_text(field, row->size, text) && text[strlen(text) - 1] != ' ';
}

static struct value_text describe_path(const struct setting *row)
{
	return value_printf("a plain path of up to %zu bytes", row->size - 1);
}

bool device_name_valid(const char *name)
{
	const size_t length = strlen(name);

	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)name[i]) && !strchr("_-.", name[i]))
			return false;
	return length > 0 && length <= QPLINK_DEVICE_MAX;
}

static bool parse_device(const struct setting *row, const char *text, void *field)
{
	struct device_list *list = field;

	return list->count < DEVICE_LIST_MAX && device_name_valid(text) &&
	       copy_text(list->items[list->count++], sizeof(*list->items), text);
}

static struct value_text format_device(const struct setting *row, const void *field, uint32_t index)
{
	const struct device_list *list = field;

	return value_printf("%s", list->items[index]);
}

static struct value_text describe_device(const struct setting *row)
{
	return value_printf("up to %d devices' names, such as mlx5_0", DEVICE_LIST_MAX);
}

static bool parse_address(const struct setting *row, const char *text, void *field)
{
	struct address_list *list = field;

	if (list->count == ADDRESS_LIST_MAX)
		return false;
	list->items[list->count].kind = ADDRESS_IP;
	return ip_parse(list->items[list->count++].bytes, text);
}

static struct value_text format_address(const struct setting *row, const void *field,
					uint32_t index)
{
	const struct address_list *list = field;

	return value_printf("%s", ip_text(list->items[index].bytes).text);
}

static struct value_text describe_address(const struct setting *row)
{
	return value_printf("up to %d numeric IPv4 or IPv6 addresses without a port",
			    ADDRESS_LIST_MAX);
}

static bool parse_subnet(const struct setting *row, const char *text, void *field)
{
	struct subnet_list *list = field;

	return list->count < SUBNET_LIST_MAX && subnet_parse(&list->items[list->count++], text);
}

static struct value_text format_subnet(const struct setting *row, const void *field, uint32_t index)
{
	const struct subnet_list *list = field;

	return value_printf("%s", subnet_text(&list->items[index]).text);
}

static struct value_text describe_subnets(const struct setting *row)
{
	return value_printf("up to %d addresses or subnets with no host bits set, such as "
			    "192.0.2.0/24 and 2001:db8::/32",
			    SUBNET_LIST_MAX);
}

/* A number needs no entry in the account database, which a container may lack. */
static bool parse_account_id(struct account *account)
{
	uint64_t id;

	if (!number_parse(account->name, &id) || id >= UINT32_MAX)
		return false;
	account->id = (uint32_t)id;
	return true;
}

static bool parse_group(const struct setting *row, const char *text, void *field)
{
	struct account *account = field;
	const struct group *group;

	if (!copy_text(account->name, sizeof(account->name), text))
		return false;
	if (parse_account_id(account))
		return true;
	group = getgrnam(text);
	if (group)
		account->id = group->gr_gid;
	return group != NULL;
}

static struct value_text describe_group(const struct setting *row)
{
	return value_printf("an existing group's name or a group ID");
}

static bool parse_user(struct account *account, const char *text)
{
	const struct passwd *user;

	if (!copy_text(account->name, sizeof(account->name), text))
		return false;
	if (parse_account_id(account))
		return true;
	user = getpwnam(text);
	if (user)
		account->id = user->pw_uid;
	return user != NULL;
}

bool service_pattern_valid(const char *pattern)
{
	const size_t stem = strcspn(pattern, "*");
	struct value_text shown = value_printf("%s", pattern);

	text_make_printable(shown.text);
	return *pattern && !strcmp(shown.text, pattern) && stem <= QPLINK_SERVICE_MAX &&
	       (!pattern[stem] || !pattern[stem + 1]);
}

static bool parse_reservation(const struct setting *row, const char *text, void *field)
{
	struct reservation_list *list = field;
	const char *colon = strrchr(text, ':');
	struct reservation *item;

	if (!colon || list->count == RESERVATIONS_MAX)
		return false;
	item = &list->items[list->count++];
	return copy_text(item->service, sizeof(item->service),
			 value_printf("%.*s", (int)(colon - text), text).text) &&
	       service_pattern_valid(item->service) && parse_user(&item->user, colon + 1);
}

static struct value_text format_reservation(const struct setting *row, const void *field,
					    uint32_t index)
{
	const struct reservation_list *list = field;

	return value_printf("%s:%s", list->items[index].service, list->items[index].user.name);
}

static struct value_text describe_reservations(const struct setting *row)
{
	return value_printf("up to %d of SERVICE:USER, each with an existing user's name or a "
			    "user ID",
			    RESERVATIONS_MAX);
}

const struct value_type type_path = {
	.parse = parse_path,
	.format = format_text,
	.describe = describe_path,
};

const struct value_type type_devices = {
	.parse = parse_device,
	.format = format_device,
	.describe = describe_device,
	.is_list = true,
	.later_option_replaces = true,
};

const struct value_type type_addresses = {
	.parse = parse_address,
	.format = format_address,
	.describe = describe_address,
	.is_list = true,
	.later_option_replaces = true,
};

const struct value_type type_group = {
	.parse = parse_group,
	.format = format_text,
	.describe = describe_group,
};

const struct value_type type_subnets = {
	.parse = parse_subnet,
	.format = format_subnet,
	.describe = describe_subnets,
	.is_list = true,
};

const struct value_type type_reservations = {
	.parse = parse_reservation,
	.format = format_reservation,
	.describe = describe_reservations,
	.is_list = true,
};
