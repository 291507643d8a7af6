// SPDX-License-Identifier: BSD-2-Clause
/*
 * Copies the sample configuration or its man page from standard input to standard output, and
 * writes the part between the two marker comments afresh from the table of settings.
 */
#include "daemon/config/value.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define BEGIN_MARK "Every setting follows"
#define END_MARK "End of the settings"
#define WIDTH 76

static void put_plain(const char *text, size_t length)
{
	printf("%.*s", (int)length, text);
}

static void put_roff(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '-')
			putchar('\\');
		putchar(text[i]);
	}
}

static void put_wrapped(const char *prefix, const char *text,
			void (*put)(const char *text, size_t length))
{
	while (*text) {
		size_t length = strlen(text);

		if (length > WIDTH)
			length = (size_t)((const char *)memrchr(text, ' ', WIDTH) - text);
		fputs(prefix, stdout);
		put(text, length);
		putchar('\n');
		text += length + (text[length] == ' ');
	}
}

static struct value_text allowed_sentence(const struct setting *row)
{
	struct value_text sentence = value_printf("%s.%s", value_describe(row).text,
						  row->needs_restart ? " Needs a restart." : "");

	sentence.text[0] = (char)toupper((unsigned char)sentence.text[0]);
	return sentence;
}

static void write_sample_row(const struct setting *row)
{
	if (setting_starts_section(row))
		printf("\n[%s]\n", row->section);
	putchar('\n');
	put_wrapped("# ", row->help, put_plain);
	put_wrapped("# ", allowed_sentence(row).text, put_plain);
	printf("#%s = %s\n", row->key, row->initial);
	if (row == &setting_table[setting_count - 1])
		putchar('\n');
}

static void write_man_row(const struct setting *row)
{
	if (setting_starts_section(row))
		printf(".SS [%s]\n", row->section);
	printf(".TP\n.BR %s \" = %s\"\n", row->key, row->initial);
	put_wrapped("", row->help, put_roff);
	put_wrapped("", allowed_sentence(row).text, put_roff);
}

int main(int argc, char **argv)
{
	void (*write_row)(const struct setting *row);
	bool inside = false;
	bool closed = false;
	char *line = NULL;
	size_t size = 0;

	if (argc != 2 || (strcmp(argv[1], "sample") != 0 && strcmp(argv[1], "man") != 0)) {
		fputs("Usage: describe sample|man <OLD >NEW\n", stderr);
		return 2;
	}
	write_row = strcmp(argv[1], "man") ? write_sample_row : write_man_row;
	while (getline(&line, &size, stdin) > 0) {
		if (inside && strstr(line, END_MARK)) {
			for_each_setting(row)
				write_row(row);
			inside = false;
			closed = true;
		}
		if (!inside)
			fputs(line, stdout);
		inside = inside || strstr(line, BEGIN_MARK);
	}
	free(line);
	if (!closed)
		fputs("describe: expected \"" BEGIN_MARK "\", then \"" END_MARK "\"\n", stderr);
	return closed && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
