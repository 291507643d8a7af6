// SPDX-License-Identifier: BSD-2-Clause
/* The thread that writes the log. */
#include "daemon/base/log_output.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Only the pages that lines have reached are resident. With more, they would be a huge page. */
#define BATCH_SIZE ((size_t)512 << 10)
#define STOP_WAIT_SECONDS 1

/* One batch fills while the thread writes the other. */
static struct batch {
	size_t size;
	char text[BATCH_SIZE];
} batches[2];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static pthread_t writer;
static bool is_running, is_stopping;
static size_t filling;
static _Atomic uint64_t dropped;

/* One write for each line keeps it whole among those of other processes. */
static void write_line(const char *line, size_t size)
{
	while (size) {
		const ssize_t written = write(STDERR_FILENO, line, size);

		if (written > 0) {
			line += written;
			size -= (size_t)written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			dropped++;
			return;
		}
	}
}

static void write_batch(struct batch *batch)
{
	for (const char *line = batch->text, *end = line + batch->size; line < end;) {
		const char *next = (const char *)memchr(line, '\n', (size_t)(end - line)) + 1;

		write_line(line, (size_t)(next - line));
		line = next;
	}
	batch->size = 0;
}

static void *write_batches(void *unused)
{
	pthread_mutex_lock(&lock);
	while (batches[filling].size || !is_stopping) {
		struct batch *batch = &batches[filling];

		if (!batch->size) {
			pthread_cond_wait(&has_work, &lock);
			continue;
		}
		filling = !filling;
		pthread_mutex_unlock(&lock);
		write_batch(batch);
		pthread_mutex_lock(&lock);
	}
	is_running = false;
	pthread_mutex_unlock(&lock);
	return NULL;
}

void log_output_start(void)
{
	pthread_mutex_lock(&lock);
	is_stopping = false;
	is_running = !pthread_create(&writer, NULL, write_batches, NULL);
	pthread_mutex_unlock(&lock);
}

void log_output_stop(void)
{
	struct timespec deadline;

	pthread_mutex_lock(&lock);
	is_stopping = is_running;
	pthread_cond_signal(&has_work);
	pthread_mutex_unlock(&lock);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += STOP_WAIT_SECONDS;
	if (is_stopping)
		pthread_timedjoin_np(writer, NULL, &deadline);
}

void log_output_line(const char *line, size_t size)
{
	struct batch *batch;

	pthread_mutex_lock(&lock);
	batch = &batches[filling];
	if (!is_running) {
		write_line(line, size);
	} else if (size > BATCH_SIZE - batch->size) {
		dropped++;
	} else {
		memcpy(batch->text + batch->size, line, size);
		batch->size += size;
		pthread_cond_signal(&has_work);
	}
	pthread_mutex_unlock(&lock);
}

uint64_t log_lines_dropped(void)
{
	return dropped;
}
