// SPDX-License-Identifier: BSD-2-Clause
/*
 * A preload that makes one chosen allocation fail, and tells how much of the heap is in use.
 *
 * On SIGRTMIN it reads a number N from /tmp/heap-probe.PID and prints a "heap" event. The
 * Nth allocation after that fails; with 0, none does. The event says whether the last one came.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NEXT(name)                                                         \
	({                                                                 \
		static __typeof__(&name) next;                             \
		if (!next)                                                 \
			next = (__typeof__(&name))dlsym(RTLD_NEXT, #name); \
		next;                                                      \
	})

static atomic_long countdown;
static atomic_bool has_failed;
static size_t (*asan_bytes)(void);
static _Thread_local bool exempt __attribute__((tls_model("initial-exec")));

static bool must_fail(void)
{
	if (exempt || atomic_load(&countdown) <= 0 || atomic_fetch_sub(&countdown, 1) != 1)
		return false;
	has_failed = true;
	errno = ENOMEM;
	return true;
}

/* For a program that probes itself. Returns whether the last failure that was ordered came. */
bool heap_probe_fail(long nth);

bool heap_probe_fail(long nth)
{
	bool failed;

	countdown = 0;
	failed = atomic_exchange(&has_failed, false);
	countdown = nth;
	return failed;
}

void *malloc(size_t size)
{
	return must_fail() ? NULL : NEXT(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
	return must_fail() ? NULL : NEXT(calloc)(count, size);
}

void *realloc(void *block, size_t size)
{
	return must_fail() ? NULL : NEXT(realloc)(block, size);
}

/* ASan calls this in each new thread, and dies if it fails. */
int pthread_getattr_np(pthread_t thread, pthread_attr_t *attr)
{
	int error;

	exempt = true;
	error = NEXT(pthread_getattr_np)(thread, attr);
	exempt = false;
	return error;
}

static size_t bytes_in_use(void)
{
	struct mallinfo2 info;

	if (asan_bytes)
		return asan_bytes();
	info = mallinfo2();
	return info.uordblks + info.hblkhd;
}

static long read_order(void)
{
	char path[32], text[32] = "";
	int fd;

	snprintf(path, sizeof(path), "/tmp/heap-probe.%d", getpid());
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		abort();
	close(fd);
	return strtol(text, NULL, 10);
}

static void *obey(void *arg)
{
	sigset_t wanted;
	char line[96];
	int number, size;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGRTMIN);
	while (!sigwait(&wanted, &number)) {
		const bool failed = heap_probe_fail(0);

		size = snprintf(line, sizeof(line),
				"{\"event\":\"heap\",\"failed\":%s,\"bytes\":%zu}\n",
				failed ? "true" : "false", bytes_in_use());
		heap_probe_fail(read_order());
		if (write(STDOUT_FILENO, line, (size_t)size) != size)
			abort();
	}
	return NULL;
}

__attribute__((constructor)) static void start(void)
{
	sigset_t all, before;
	pthread_t thread;

	asan_bytes =
		(size_t(*)(void))dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, obey, NULL))
		abort();
	sigaddset(&before, SIGRTMIN);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
