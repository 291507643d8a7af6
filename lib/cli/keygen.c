// SPDX-License-Identifier: BSD-2-Clause
/* Makes a cluster key file, and takes one through a rotation. doc/security.md has its format. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/cli/command.h"
#include "lib/cli/output.h"
#include "proto/text/key_file.h"

#define KEY_LINE_SIZE (sizeof("\r\nkey 12345678 \r\n") + 2 * (size_t)KEY_SECRET_SIZE)

/* A change leaves the file's other lines as they are. */
struct draft {
	char text[KEY_FILE_MAX + KEY_LINE_SIZE + 1];
	struct key_file parsed;
	uint32_t id; /* of the key that was added or retired */
	struct stat status;
};

static int64_t add, retire;

static int fail(const char *path, const char *why)
{
	output_error("%s: %s", path, why);
	return EXIT_FAILURE;
}

static bool append_key(struct draft *file)
{
	const char *line_end = file->parsed.line_end;
	char *end = file->text + strlen(file->text);
	const bool has_line_end = end[-1] == line_end[strlen(line_end) - 1];
	struct key key;

	do {
		if (getrandom(&key, sizeof(key), 0) != sizeof(key))
			return false;
	} while (!key.id || key.id == file->parsed.keyring.keys[0].id);
	file->id = key.id;
	end += snprintf(end, KEY_LINE_SIZE, "%skey %08x ", has_line_end ? "" : line_end, key.id);
	for (size_t i = 0; i < KEY_SECRET_SIZE; i++)
		end += snprintf(end, 3, "%02x", key.secret[i]);
	snprintf(end, 3, "%s", line_end);
	return true;
}

static void remove_older_key(struct draft *file)
{
	const char *rest = file->text + file->parsed.older_end;

	file->id = file->parsed.keyring.keys[0].id;
	memmove(file->text + file->parsed.older_start, rest, strlen(rest) + 1);
}

/* Takes over @fd, which is a new file at @path, and leaves none there on failure. */
static bool fill(int fd, const char *path, const struct draft *file, const char *final_path)
{
	const bool done = dprintf(fd, "%s", file->text) == (int)strlen(file->text) && !fsync(fd) &&
			  (!final_path || (!fchown(fd, file->status.st_uid, file->status.st_gid) &&
					   !rename(path, final_path)));
	const int error = errno;

	close(fd);
	if (!done)
		unlink(path);
	errno = error;
	return done;
}

static int create(const char *path)
{
	struct draft file = { KEY_FILE_FORMAT " " KEY_FILE_VERSION "\n", { .line_end = "\n" } };
	const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
	const int fd = append_key(&file) ? open(path, flags, S_IRUSR | S_IWUSR) : -1;

	if (fd < 0 && errno == EEXIST)
		return fail(path, "it exists already; to change a cluster's key, see --add");
	if (fd < 0 || !fill(fd, path, &file, NULL))
		return fail(path, strerror(errno));
	output_line("Wrote key %08x to %s.", file.id, path);
	output_line("Copy it to every host, for qplinkd's user alone, and set security.key_file.");
	return EXIT_SUCCESS;
}

/* Returns NULL, or why the file cannot be read. The lock lasts until @fd is closed. */
static const char *load(int fd, struct draft *file)
{
	ssize_t size;

	if (flock(fd, LOCK_EX) || fstat(fd, &file->status))
		return strerror(errno);
	if (!file->status.st_nlink)
		return "it has just been replaced by someone else";
	size = S_ISREG(file->status.st_mode) ? read(fd, file->text, KEY_FILE_MAX + 1) : 0;
	if (size < 0)
		return strerror(errno);
	return key_file_parse(&file->parsed, file->text, (size_t)size) ? NULL :
									 file->parsed.problem;
}

static const char *edit(struct draft *file)
{
	const bool has_two = file->parsed.keyring.keys[1].id != 0;

	if (retire) {
		if (!has_two)
			return "it has no second key to carry on with; use --add first";
		remove_older_key(file);
		return NULL;
	}
	if (has_two)
		return "it has two keys already; finish that rotation with --retire first";
	if (!append_key(file))
		return strerror(errno);
	return strlen(file->text) > KEY_FILE_MAX ? "its comments leave no room for a key" : NULL;
}

/* A daemon that reloads meanwhile reads the whole of the old file or of the new. */
static const char *replace(const char *path, const struct draft *file)
{
	char target[PATH_MAX], beside[PATH_MAX + sizeof(".XXXXXX")];
	int fd;

	if (!realpath(path, target))
		return strerror(errno);
	snprintf(beside, sizeof(beside), "%s.XXXXXX", target);
	fd = mkostemp(beside, O_CLOEXEC);
	return fd >= 0 && fill(fd, beside, file, target) ? NULL : strerror(errno);
}

static int rotate(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct draft file = { 0 };
	const char *trouble;

	if (fd < 0)
		return fail(path, strerror(errno));
	trouble = load(fd, &file);
	if (!trouble)
		trouble = edit(&file);
	if (!trouble)
		trouble = replace(path, &file);
	close(fd);
	if (trouble)
		return fail(path, trouble);
	output_line(add ? "Added key %08x to %s." : "Retired key %08x from %s.", file.id, path);
	output_line("Copy it to every host and reload each qplinkd%s.",
		    add ? "; only then use --retire" : "");
	return EXIT_SUCCESS;
}

static int keygen(const struct command *command, char **operands)
{
	if (add && retire)
		return usage_error(command, "--add and --retire are two steps; give one of them");
	return add || retire ? rotate(operands[0]) : create(operands[0]);
}

static const struct command_option options[] = {
	{ "add", OPTION_FLAG, &add, 0, 0, "Add a new key beside the one in FILE" },
	{ "retire", OPTION_FLAG, &retire, 0, 0, "Remove the older of the two keys in FILE" },
	{ 0 },
};

const struct command keygen_command = {
	.name = "keygen",
	.operands = "FILE",
	.operands_min = 1,
	.operands_max = 1,
	.summary = "Make a cluster key, or rotate one",
	.details =
		"Without an option, FILE must not exist. To rotate: --add, copy FILE to every host\n"
		"and reload each qplinkd; then --retire, copy and reload again.",
	.options = options,
	.run = keygen,
};
