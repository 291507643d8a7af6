// SPDX-License-Identifier: BSD-2-Clause
/* Fuzzes the configuration file. Form feeds part several files in one input. */
#include <grp.h>
#include <pwd.h>

#include "daemon/config/settings.h"
#include "test/fuzz/fuzz.h"

/* The real ones may ask a directory server, and their answers differ from machine to machine. */
struct passwd *getpwnam(const char *name)
{
	static struct passwd user = { .pw_uid = 1000 };

	return *name == 'u' ? &user : NULL;
}

struct group *getgrnam(const char *name)
{
	static struct group group = { .gr_gid = 1000 };

	return *name == 'g' ? &group : NULL;
}

static char *print(const struct settings *settings)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	settings_print(settings, out);
	assert(!fclose(out));
	return text;
}

/* What is printed loads again, to the same settings. */
static void check_round_trip(const struct settings *settings)
{
	struct settings_error error;
	char *text = print(settings), *again;
	struct settings *copy = settings_parse(text, strlen(text), &error);

	if (!copy)
		fprintf(stderr, "%s\n", error.text);
	assert(copy);
	again = print(copy);
	assert(!strcmp(text, again));
	assert(!settings_keep_fixed(copy, settings));
	free(again);
	free(copy);
	free(text);
}

/* Whichever sections apply, a connection gets values that are in range. */
static void check_overrides(const struct settings *settings)
{
	for (uint32_t i = 0; i < settings->override_count; i++) {
		const struct qp_override *override = &settings->overrides[i];
		struct address peer = { .kind = ADDRESS_IP };
		struct qp_settings qp;
		struct fault fault;

		memcpy(peer.bytes, override->subnet.bytes, GID_SIZE);
		settings_qp(settings, (struct qp_scope){ override->name, &peer, override->name },
			    &qp);
		assert(!qp_options_check(&qp.defaults, &fault));
	}
}

/* Most valid inputs set nothing, and a round trip costs as much as many of those. */
static bool are_defaults(const struct settings *settings)
{
	static struct settings *defaults;
	struct settings_error error;

	if (!defaults)
		defaults = settings_parse("", 0, &error);
	return !memcmp((const char *)settings, (const char *)defaults, sizeof(*settings));
}

static void check_file(const char *text, size_t size)
{
	struct settings_error error;
	struct settings *settings = settings_parse(text, size, &error);
	struct fault fault;

	if (!settings) {
		assert(is_sentence(error.text) && !strncmp(error.text, "text:", strlen("text:")));
		/* The screening lets nothing through that iniparser would refuse. */
		assert(!strstr(error.text, "iniparser cannot") ||
		       memmem(text, size, "iniparser", 9));
		return;
	}
	assert(!qp_options_check(&settings->qp.defaults, &fault));
	check_overrides(settings);
	if (!are_defaults(settings))
		check_round_trip(settings);
	free(settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (size_t at = 0; at < size;) {
		const uint8_t *end = memchr(data + at, '\f', size - at) ?: data + size;
		const size_t length = (size_t)(end - data) - at;

		if (length)
			check_file((const char *)data + at, length);
		at += length + 1;
	}
	return 0;
}
