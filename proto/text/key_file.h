/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The text of a key file, as the daemon and `qplink keygen` read it. doc/security.md has the
 * format.
 */
#ifndef PROTO_TEXT_KEY_FILE_H
#define PROTO_TEXT_KEY_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEY_FILE_FORMAT "qplink-keys"
#define KEY_FILE_VERSION "1"
#define KEY_FILE_MAX 4096
#define KEY_SECRET_SIZE 32

/* There are two keys while one replaces the other. */
#define KEYS_MAX 2

struct key {
	uint32_t id; /* public; 0: no key */
	uint8_t secret[KEY_SECRET_SIZE];
};

/* Unused entries come last, and are zero. */
struct keyring {
	struct key keys[KEYS_MAX];
};

struct key_file {
	struct keyring keyring;
	const char *line_end;	       /* the kind that the file has */
	size_t older_start, older_end; /* where the first key's line lies in the text */
	char problem[160];	       /* it quotes nothing from the file */
};

/* Returns false, with a problem and no keys, unless all of the text is in order. */
bool key_file_parse(struct key_file *file, const char *text, size_t size);

#endif
