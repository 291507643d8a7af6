// SPDX-License-Identifier: BSD-2-Clause
/* Reads the boot id for the daemon's identity, and checks on processes through pidfds. */
#include "daemon/base/identity.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "proto/base/timing.h"
#include "proto/ipc/ipc.h"

#define BOOT_ID_FILE "/proc/sys/kernel/random/boot_id"

uint64_t random_u64(void)
{
	/* Up to 256 bytes, getrandom() is never cut short. */
	static uint64_t pool[32];
	static size_t left;

	while (!left) {
		if (getrandom(pool, sizeof(pool), 0) == sizeof(pool)) {
			left = sizeof(pool) / sizeof(*pool);
		} else if (errno != EINTR) {
			log_error("the kernel gives no random numbers: %m");
			abort();
		}
	}
	return pool[--left];
}

static bool read_boot_id(uint8_t boot[16])
{
	FILE *file = fopen(BOOT_ID_FILE, "re");
	char pair[3];
	size_t count = 0;

	if (!file)
		return false;
	for (; count < 16 && fscanf(file, "%2[0-9a-f]-", pair) == 1; count++)
		boot[count] = (uint8_t)strtoul(pair, NULL, 16);
	fclose(file);
	errno = EINVAL;
	return count == 16;
}

/* Containers share a boot id, but each network namespace is a host of its own. */
static void mix_in_namespace(uint8_t boot[16])
{
	struct stat namespace;

	if (stat("/proc/self/ns/net", &namespace))
		return;
	for (size_t i = 0; i < BOOT_NAMESPACE_SIZE; i++)
		boot[i] ^= (uint8_t)(namespace.st_ino >> (8 * i));
}

bool identity_of_daemon(struct hello *self, uint16_t port)
{
	struct timespec now;

	*self = (struct hello){ .id.port = port, .epoch = random_u64() | 1 };
	if (!read_boot_id(self->id.boot)) {
		log_error("cannot read %s: %m", BOOT_ID_FILE);
		return false;
	}
	mix_in_namespace(self->id.boot);
	clock_gettime(CLOCK_BOOTTIME, &now);
	self->started = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
	if (gethostname(self->name, sizeof(self->name) - 1))
		self->name[0] = '\0';
	return true;
}

/* A pidfd works where /proc hides other users' processes. */
static int open_process(uint32_t pid)
{
	return (int)syscall(SYS_pidfd_open, (pid_t)pid, 0);
}

/* From Linux 6.9 each process's pidfd has an inode of its own. Before, all have the same. */
static uint32_t birth_of(int pidfd)
{
	struct stat status;

	return fstat(pidfd, &status) ? 0 : (uint32_t)status.st_ino;
}

uint32_t process_birth(uint32_t pid)
{
	const int pidfd = pid ? open_process(pid) : -1;
	uint32_t birth;

	if (pidfd < 0)
		return 0;
	birth = birth_of(pidfd);
	close(pidfd);
	return birth;
}

static bool process_is_gone(const struct process_id *process)
{
	struct pollfd exit = { .events = POLLIN };
	bool gone;

	if (!process->pid || process->pid > INT32_MAX)
		return false;
	exit.fd = open_process(process->pid);
	if (exit.fd < 0 && errno == ENOSYS)
		return kill((pid_t)process->pid, 0) && errno == ESRCH;
	if (exit.fd < 0)
		return errno == ESRCH;
	gone = poll(&exit, 1, 0) > 0 || (process->birth && process->birth != birth_of(exit.fd));
	close(exit.fd);
	return gone;
}

/* No signal is sent, and another user's thread gives EPERM. */
static bool thread_is_gone(const struct process_id *process)
{
	const pid_t thread = (pid_t)(process->context & CONTEXT_THREAD);

	return thread && syscall(SYS_tgkill, (pid_t)process->pid, thread, 0) && errno == ESRCH;
}

/* In another PID namespace, the client knows its threads by other numbers. */
void process_set_context(struct process_id *process, uint64_t context)
{
	process->context = context;
	if (thread_is_gone(process))
		process->context &= ~CONTEXT_THREAD;
}

bool process_has_ended(const struct process_id *process)
{
	return thread_is_gone(process) || process_is_gone(process);
}
