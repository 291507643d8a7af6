// SPDX-License-Identifier: BSD-2-Clause
/* Finds and reads the configuration files. */
#include "daemon/config/builder.h"
#include "daemon/config/ini.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>

static bool add_file(struct builder *builder, const char *path, bool optional,
		     struct settings_error *error)
{
	const struct ini_place place = { .source = path, .error = error };
	FILE *file = fopen(path, "re");
	char *text;
	size_t size;
	bool ok;

	if (!file)
		return (optional && errno == ENOENT) || ini_fail(&place, "cannot open: %m");
	/* One byte more shows that a file is too large. */
	text = malloc(INI_SIZE_MAX + 1);
	size = text ? fread(text, 1, INI_SIZE_MAX + 1, file) : 0;
	if (!text || ferror(file))
		ok = ini_fail(&place, "cannot read: %m");
	else
		ok = builder_add_text(builder, path, text, size);
	free(text);
	fclose(file);
	return ok;
}

static int is_drop_in(const struct dirent *entry)
{
	return fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
}

static bool add_drop_ins(struct builder *builder, const char *file, struct settings_error *error)
{
	char folder[PATH_MAX + sizeof(".d")];
	char path[sizeof(folder) + 1 + NAME_MAX];
	const struct ini_place place = { .source = folder, .error = error };
	struct dirent **entries;
	bool ok = true;
	int count;

	snprintf(folder, sizeof(folder), "%s.d", file);
	count = scandir(folder, &entries, is_drop_in, alphasort);
	if (count < 0)
		return errno == ENOENT || ini_fail(&place, "cannot list: %m");
	for (int i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
		ok = ok && add_file(builder, path, false, error);
		free(entries[i]);
	}
	free((void *)entries);
	return ok;
}

struct settings *settings_load(const struct settings_sources *sources, struct settings_error *error)
{
	struct builder *builder = builder_new(error);
	bool ok = true;

	if (!builder)
		return NULL;
	if (sources->file)
		ok = add_file(builder, sources->file, sources->file_optional, error) &&
		     add_drop_ins(builder, sources->file, error);
	ok = ok && builder_add_options(builder, sources->options, sources->option_count);
	return builder_finish(builder, ok);
}

struct settings *settings_parse(const char *text, size_t size, struct settings_error *error)
{
	struct builder *builder = builder_new(error);

	if (!builder)
		return NULL;
	return builder_finish(builder, builder_add_text(builder, "text", text, size));
}
