// SPDX-License-Identifier: BSD-2-Clause
/* Reads the key file, and refuses one that is not private. */
#include "daemon/security/keyring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_NAME "qplink-keys"
#define FORMAT_VERSION "1"
#define BLANKS " \t\r"
#define WORDS_MAX 3

#define invalid(fault, ...) fault_set(fault, QPLINK_REASON_INVALID, __VA_ARGS__)

static bool read_hex(uint8_t *bytes, size_t size, const char *text)
{
	if (strlen(text) != 2 * size || text[strspn(text, "0123456789abcdefABCDEF")])
		return false;
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	return true;
}

static bool read_key(struct key *key, char *const words[], size_t count)
{
	uint8_t id[sizeof(key->id)];
	struct wire wire = wire_reader(id, sizeof(id));

	if (count != WORDS_MAX || strcmp(words[0], "key") != 0 ||
	    !read_hex(id, sizeof(id), words[1]) ||
	    !read_hex(key->secret, sizeof(key->secret), words[2]))
		return false;
	wire_u32(&wire, &key->id);
	return key->id != 0;
}

/* Splits a line, less its comment, into words. Returns WORDS_MAX + 1 if there are too many. */
static size_t split(char *line, char *words[WORDS_MAX + 1])
{
	size_t count = 0;
	char *rest;

	line[strcspn(line, "#")] = '\0';
	while (count <= WORDS_MAX && (words[count] = strtok_r(count ? NULL : line, BLANKS, &rest)))
		count++;
	return count;
}

static int check_format(char *line, struct fault *fault)
{
	char *words[WORDS_MAX + 1];

	if (split(line, words) != 2 || strcmp(words[0], FORMAT_NAME) != 0)
		return invalid(fault, "it is not a key file; make one with `qplink keygen`");
	if (strcmp(words[1], FORMAT_VERSION) != 0)
		return invalid(fault, "its format is not version " FORMAT_VERSION
				      ", the one that this qplinkd reads");
	return 0;
}

static int parse_lines(struct keyring *keyring, char *text, struct fault *fault)
{
	const int error = check_format(strsep(&text, "\n"), fault);
	size_t keys = 0;

	if (error)
		return error;
	for (unsigned int line = 2; text; line++) {
		char *words[WORDS_MAX + 1];
		const size_t count = split(strsep(&text, "\n"), words);
		struct key *key = &keyring->keys[keys];

		if (!count)
			continue;
		if (keys++ == KEYS_MAX)
			return invalid(fault, "line %u follows %d keys, the most that it may hold",
				       line, KEYS_MAX);
		if (!read_key(key, words, count))
			return invalid(
				fault,
				"line %u is not \"key\", an id of 8 hex digits other than 0, "
				"and a secret of 64",
				line);
		if (keyring_find(keyring, key->id) != key)
			return invalid(fault, "line %u repeats a key's id", line);
	}
	return keys ? 0 : invalid(fault, "it holds no key");
}

int keyring_parse(struct keyring *keyring, const char *text, size_t size, struct fault *fault)
{
	char copy[KEY_FILE_MAX + 1];
	int error;

	*keyring = (struct keyring){ 0 };
	if (size > KEY_FILE_MAX || memchr(text, '\0', size))
		return invalid(fault, "it is not a key file, which is text of at most %d bytes",
			       KEY_FILE_MAX);
	memcpy(copy, text, size);
	copy[size] = '\0';
	error = parse_lines(keyring, copy, fault);
	explicit_bzero(copy, sizeof(copy));
	if (error)
		explicit_bzero(keyring, sizeof(*keyring));
	return error;
}

/* systemd leaves a credential to root and lets us in by an ACL, whose mask shows as the group's. */
static bool is_credential(const char *path, const struct stat *status)
{
	const char *folder = getenv("CREDENTIALS_DIRECTORY");
	const char *name = strrchr(path, '/');

	return folder && name && !status->st_uid && strlen(folder) == (size_t)(name - path) &&
	       !strncmp(path, folder, strlen(folder));
}

static int check_privacy(int fd, const char *path, struct fault *fault)
{
	mode_t forbidden = S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH;
	struct stat status;

	if (fstat(fd, &status))
		return invalid(fault, "%s", strerror(errno));
	if (!S_ISREG(status.st_mode))
		return invalid(fault, "it is not a regular file");
	if (is_credential(path, &status))
		forbidden &= ~(mode_t)S_IRGRP;
	if (status.st_mode & forbidden)
		return invalid(fault,
			       "others can read or change it (mode %04o); give it mode 0600, with "
			       "qplinkd's user as its owner",
			       status.st_mode & ~(mode_t)S_IFMT);
	return 0;
}

static int read_keys(struct keyring *keyring, int fd, struct fault *fault)
{
	char text[KEY_FILE_MAX + 1];
	const ssize_t size = read(fd, text, sizeof(text));
	const int error = size < 0 ? invalid(fault, "%s", strerror(errno)) :
				     keyring_parse(keyring, text, (size_t)size, fault);

	explicit_bzero(text, sizeof(text));
	return error;
}

int keyring_load(struct keyring *keyring, const char *path, struct fault *fault)
{
	struct fault cause;
	int fd, error;

	*keyring = (struct keyring){ 0 };
	if (!path[0])
		return 0;
	/* Without O_NONBLOCK, a FIFO would stop the daemon. */
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0) {
		error = invalid(&cause, "uid %u cannot open it: %s", geteuid(), strerror(errno));
	} else {
		error = check_privacy(fd, path, &cause);
		if (!error)
			error = read_keys(keyring, fd, &cause);
		close(fd);
	}
	return error ? invalid(fault, "cannot use the key file %s: %s", path, cause.text) : 0;
}

const struct key *keyring_find(const struct keyring *keyring, uint32_t id)
{
	for (size_t i = 0; id && i < KEYS_MAX; i++)
		if (keyring->keys[i].id == id)
			return &keyring->keys[i];
	return NULL;
}

bool keyring_accepts(const struct keyring *keyring, const struct key *key)
{
	const struct key *ours = keyring_find(keyring, key->id);

	if (!key->id)
		return !keyring->keys[0].id;
	return ours && !memcmp(ours->secret, key->secret, sizeof(key->secret));
}

struct key_ids keyring_ids(const struct keyring *keyring)
{
	return (struct key_ids){ { keyring->keys[0].id, keyring->keys[1].id } };
}

struct key_ids_text key_ids_text(const struct key_ids *keys)
{
	struct key_ids_text out = { "no key" };

	if (keys->ids[1])
		snprintf(out.text, sizeof(out.text), "keys %08x and %08x", keys->ids[0],
			 keys->ids[1]);
	else if (keys->ids[0])
		snprintf(out.text, sizeof(out.text), "key %08x", keys->ids[0]);
	return out;
}
