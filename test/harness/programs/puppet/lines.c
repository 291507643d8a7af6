// SPDX-License-Identifier: BSD-2-Clause
/* Reads a command's arguments, and writes JSON lines. */
#include "puppet.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static json_object *take(struct call *call, const char *key)
{
	json_object_object_add(call->taken, key, NULL);
	return json_object_object_get(call->args, key);
}

bool arg_given(struct call *call, const char *key)
{
	return take(call, key);
}

int64_t arg_number(struct call *call, const char *key, int64_t otherwise)
{
	json_object *value = take(call, key);

	return value ? json_object_get_int64(value) : otherwise;
}

const char *arg_text(struct call *call, const char *key, const char *otherwise)
{
	json_object *value = take(call, key);

	return value ? json_object_get_string(value) : otherwise;
}

int arg_choice(struct call *call, const char *key, const char *const names[])
{
	const char *name = arg_text(call, key, names[0]);
	int index = 0;

	while (names[index] && strcmp(names[index], name) != 0)
		index++;
	require(names[index], "%s cannot be %s", key, name);
	return index;
}

void *arg_data(struct call *call, size_t *size)
{
	const char *hex = arg_text(call, "data", "");
	uint8_t *data;

	*size = strlen(hex) / 2;
	data = allocate(*size + 1);
	for (size_t i = 0; i < *size; i++)
		data[i] = (uint8_t)strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	return data;
}

void args_check_all_taken(struct call *call)
{
	json_object_iter arg;

	json_object_object_foreachC(call->args, arg)
		require(json_object_object_get_ex(call->taken, arg.key, NULL),
			"no such argument: %s", arg.key);
}

json_object *line_new(const char *event)
{
	json_object *line = json_object_new_object();

	put_text(line, "event", event);
	return line;
}

void put_number(json_object *line, const char *key, int64_t number)
{
	json_object_object_add(line, key, json_object_new_int64(number));
}

void add_one(json_object *line, const char *key)
{
	put_number(line, key, json_object_get_int64(json_object_object_get(line, key)) + 1);
}

void put_text(json_object *line, const char *key, const char *text)
{
	json_object_object_add(line, key, json_object_new_string(text));
}

void put_data(json_object *line, const void *data, size_t size)
{
	char *hex = allocate(2 * size + 1);

	for (size_t i = 0; i < size; i++)
		snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)data)[i]);
	put_text(line, "data", hex);
	free(hex);
}

void put_gid(json_object *line, const char *key, const union ibv_gid *gid)
{
	char text[INET6_ADDRSTRLEN];

	put_text(line, key, inet_ntop(AF_INET6, gid->raw, text, sizeof(text)));
}

void line_print(json_object *line)
{
	puts(json_object_to_json_string_ext(line, JSON_C_TO_STRING_PLAIN));
	fflush(stdout);
	json_object_put(line);
}

uint32_t arg_flag(struct call *call, const char *key, uint32_t value)
{
	return arg_number(call, key, 0) ? value : 0;
}
