// SPDX-License-Identifier: BSD-2-Clause
/* Formats and limits log lines. */
#include "daemon/base/log.h"

#include "daemon/base/log_output.h"
#include "proto/text/printable.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#define MESSAGE_SIZE 1536
#define CUT_MARK "..."

static const struct {
	int priority;
	const char *label;
} levels[] = {
	[LEVEL_ERROR] = { LOG_ERR, "error: " },
	[LEVEL_WARN] = { LOG_WARNING, "warning: " },
	[LEVEL_INFO] = { LOG_INFO, "" },
	[LEVEL_DEBUG] = { LOG_DEBUG, "debug: " },
};

_Atomic enum log_level log_threshold = LEVEL_INFO;

static bool to_journal;
static pthread_mutex_t sites_lock = PTHREAD_MUTEX_INITIALIZER;
static struct log_site *suppressing;

void log_open(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	char ours[48];
	struct stat status;

	/* The variable is inherited, so it may describe a stream that is no longer ours. */
	to_journal = false;
	if (!stream || fstat(STDERR_FILENO, &status))
		return;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	to_journal = !strcmp(stream, ours);
}

void log_set_level(enum log_level level)
{
	log_threshold = level;
}

static void format_prefix(char *prefix, size_t size, enum log_level level)
{
	char stamp[24] = "";
	struct timespec now;
	struct tm utc;

	if (to_journal) {
		snprintf(prefix, size, "<%d>", levels[level].priority);
		return;
	}
	clock_gettime(CLOCK_REALTIME, &now);
	if (gmtime_r(&now.tv_sec, &utc))
		strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%S", &utc);
	snprintf(prefix, size, "%s.%03dZ qplinkd: %s", stamp, (int)(now.tv_nsec / 1000000),
		 levels[level].label);
}

static void emit(enum log_level level, char *message)
{
	char prefix[64];
	char line[sizeof(prefix) + MESSAGE_SIZE];
	int length;

	format_prefix(prefix, sizeof(prefix), level);
	text_make_printable(message);
	length = snprintf(line, sizeof(line), "%s%s\n", prefix, message);
	log_output_line(line, (size_t)length);
}

static bool site_admits(struct log_site *site, enum log_level level, const char *message)
{
	struct timespec now;
	bool admitted;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	pthread_mutex_lock(&sites_lock);
	if ((uint64_t)now.tv_sec >= site->window_end) {
		site->window_end = (uint64_t)now.tv_sec + LOG_WINDOW_SECONDS;
		site->written = 0;
	}
	admitted = site->written < LOG_BURST;
	if (admitted) {
		site->written++;
	} else if (site->suppressed++ == 0) {
		snprintf(site->sample, sizeof(site->sample), "%.*s", LOG_SAMPLE_SIZE - 1, message);
		site->level = level;
		site->next = suppressing;
		suppressing = site;
	}
	pthread_mutex_unlock(&sites_lock);
	return admitted;
}

void log_write(struct log_site *site, enum log_level level, const char *format, ...)
{
	const int saved_errno = errno;
	char message[MESSAGE_SIZE];
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (length >= MESSAGE_SIZE)
		memcpy(message + MESSAGE_SIZE - sizeof(CUT_MARK), CUT_MARK, sizeof(CUT_MARK));
	if (length >= 0 && (!site || level == LEVEL_DEBUG || site_admits(site, level, message)))
		emit(level, message);
	errno = saved_errno;
}

bool log_has_suppressed(void)
{
	bool any;

	pthread_mutex_lock(&sites_lock);
	any = suppressing != NULL;
	pthread_mutex_unlock(&sites_lock);
	return any;
}

void log_report_suppressed(void)
{
	char message[MESSAGE_SIZE];

	pthread_mutex_lock(&sites_lock);
	for (struct log_site *site = suppressing; site; site = site->next) {
		snprintf(message, sizeof(message),
			 "suppressed %" PRIu64 " similar lines, of which the first was: %s",
			 site->suppressed, site->sample);
		emit(site->level, message);
		site->suppressed = 0;
	}
	suppressing = NULL;
	pthread_mutex_unlock(&sites_lock);
}
