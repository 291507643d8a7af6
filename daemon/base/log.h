/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The daemon's log, on standard error. Any thread may write to it.
 *
 * A message is one line and needs no newline. It may quote others' text, because only printable
 * characters pass. It may use %m, and errno is left as it was. Except at the debug level, a call
 * site writes at most LOG_BURST lines in LOG_WINDOW_SECONDS; the rest are counted.
 */
#ifndef DAEMON_BASE_LOG_H
#define DAEMON_BASE_LOG_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define LOG_BURST 20
#define LOG_WINDOW_SECONDS 10
#define LOG_SAMPLE_SIZE 600

enum log_level {
	LEVEL_ERROR,
	LEVEL_WARN,
	LEVEL_INFO,
	LEVEL_DEBUG,
};

/* The rate limit of one call site. The macros below keep one for each. */
struct log_site {
	struct log_site *next; /* among those that have suppressed lines */
	uint64_t window_end;
	uint64_t suppressed;
	unsigned int written;
	enum log_level level;
	char sample[LOG_SAMPLE_SIZE]; /* the first of those that are suppressed */
};

extern _Atomic enum log_level log_threshold;

static inline bool log_enabled(enum log_level level)
{
	return level <= atomic_load_explicit(&log_threshold, memory_order_relaxed);
}

#define log_at(level, ...)                                     \
	do {                                                   \
		static struct log_site site_;                  \
		if (log_enabled(level))                        \
			log_write(&site_, level, __VA_ARGS__); \
	} while (0)

/* The arguments are evaluated only if the level is on. */
#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_at(LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LEVEL_DEBUG, __VA_ARGS__)

/* Finds out whether standard error is the journal, which takes priorities and keeps the time. */
void log_open(void);

void log_set_level(enum log_level level);

/* With no @site, the line is never suppressed. */
void log_write(struct log_site *site, enum log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/*
 * Writes, for each call site, how many lines it has suppressed since the last report, and the
 * first.
 */
void log_report_suppressed(void);
bool log_has_suppressed(void);

#endif
