// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs processes and reaches files in a host for the harness. In a guest it talks over a virtio
 * serial port. Given "-", it talks over the socket on its standard input, and ends with that.
 *
 * Each message is a line, "WORD ID FIELD...", with its fields in hex, so a harness that died in
 * mid-line does not confuse the next. Each request gets "reply ID RESULT DATA", where RESULT is a
 * negative errno on failure. A process sends "out", "err" and "exit" under its spawn request's ID.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_CHILDREN = 1024, MAX_FIELDS = 4096, CHUNK = 65536, MAX_LINE = 1 << 20 };
enum { STREAMS = 3, MAX_FILES = 1 << 20, REATTACH_POLL_US = 20000 };

/* A slot is free once the process is reaped and its output has ended. */
struct child {
	long id;
	pid_t pid;
	int fd[STREAMS];
};

struct request {
	long id;
	int count;
	char *field[MAX_FIELDS + 1];
	size_t size[MAX_FIELDS];
};

static struct child children[MAX_CHILDREN];
static int child_slots;
static int port;
/* The data of the reply in the making. */
static char reply[CHUNK];
static size_t reply_size;

static void emit(const char *word, long id, long number, const char *data, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	static char line[2 * CHUNK + 128];
	size_t length = (size_t)snprintf(line, sizeof(line), "%s %ld %ld ", word, id, number);

	for (size_t i = 0; i < size; i++) {
		line[length++] = digits[(unsigned char)data[i] >> 4];
		line[length++] = digits[data[i] & 15];
	}
	line[length++] = '\n';
	for (size_t sent = 0; sent < length;) {
		ssize_t n = write(port, line + sent, length - sent);

		if (n <= 0)
			return;
		sent += (size_t)n;
	}
}

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static long number(const struct request *request, int index)
{
	return strtol(request->field[index], NULL, 10);
}

static long checked(long result)
{
	return result < 0 ? -errno : result;
}

/* Returns the number of bytes passed on. */
static ssize_t forward(struct child *child, int stream)
{
	static char data[CHUNK];
	ssize_t size = child->fd[stream] < 0 ? 0 : read(child->fd[stream], data, sizeof(data));

	if (size > 0)
		emit(stream == STDOUT_FILENO ? "out" : "err", child->id, 0, data, (size_t)size);
	else if (size == 0)
		close_fd(&child->fd[stream]);
	return size;
}

static struct child *find_child(pid_t pid)
{
	for (int i = 0; i < child_slots; i++)
		if (children[i].pid == pid)
			return &children[i];
	return NULL;
}

static struct child *free_slot(void)
{
	for (int i = 0; i < child_slots; i++)
		if (!children[i].pid && children[i].fd[1] < 0 && children[i].fd[2] < 0)
			return &children[i];
	return child_slots < MAX_CHILDREN ? &children[child_slots++] : NULL;
}

/* A pipe holds at most one chunk, so one read passes on all that was written before the exit. */
static void reap(int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(signals, &info, sizeof(info)) < 0)
		return;
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		struct child *child = find_child(pid);

		if (!child)
			continue;
		forward(child, STDOUT_FILENO);
		forward(child, STDERR_FILENO);
		close_fd(&child->fd[STDIN_FILENO]);
		child->pid = 0;
		emit("exit", child->id, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
		     NULL, 0);
	}
}

static _Noreturn void become(const struct request *request, const int *streams)
{
	const uid_t user = (uid_t)number(request, 0);
	char *const *argv = &request->field[3];
	sigset_t none;

	while (*argv++[0])
		;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setsid();
	for (int i = 0; i < STREAMS; i++)
		dup2(streams[i], i);
	if ((!user || (!setgroups(0, NULL) && !setgid(user) && !setuid(user))) &&
	    !chdir(request->field[1])) {
		char *environment[MAX_FIELDS] = { 0 };

		for (int i = 3; request->field[i][0]; i++)
			environment[i - 3] = request->field[i];
		execvpe(argv[0], argv, environment);
	}
	dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
	_exit(127);
}

/* Fields: user id, folder, search path, environment..., an empty field, arguments... */
static long do_spawn(const struct request *request)
{
	struct child *child = free_slot();
	int theirs[STREAMS];

	if (!child)
		return -EAGAIN;
	for (int i = 0; i < STREAMS; i++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) || fchmod(ends[0], 0666))
			err(1, "pipe");
		theirs[i] = ends[i != STDIN_FILENO];
		child->fd[i] = ends[i == STDIN_FILENO];
		fcntl(child->fd[i], F_SETFL, O_NONBLOCK);
	}
	setenv("PATH", request->field[2], 1);
	child->id = request->id;
	child->pid = fork();
	if (child->pid < 0)
		err(1, "fork");
	if (!child->pid)
		become(request, theirs);
	for (int i = 0; i < STREAMS; i++)
		close(theirs[i]);
	return child->pid;
}

/* Fields: process id, data. Empty data ends the input. */
static long do_input(const struct request *request)
{
	struct child *child = find_child((pid_t)number(request, 0));

	if (!child)
		return -ESRCH;
	if (request->size[1])
		return checked(write(child->fd[STDIN_FILENO], request->field[1], request->size[1]));
	close_fd(&child->fd[STDIN_FILENO]);
	return 0;
}

/* Fields: process id as kill() takes it, signal. */
static long do_kill(const struct request *request)
{
	return checked(kill((pid_t)number(request, 0), (int)number(request, 1)));
}

/* Fields: path, offset. */
static long do_read(const struct request *request)
{
	int fd = open(request->field[0], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	long result;

	if (fd < 0)
		return -errno;
	result = checked(pread(fd, reply, sizeof(reply), number(request, 1)));
	reply_size = result > 0 ? (size_t)result : 0;
	close(fd);
	return result;
}

/* Fields: path, offset, data, mode, owner. Mode and owner apply unless they are -1. */
static long do_write(const struct request *request)
{
	const int flags =
		O_WRONLY | O_CREAT | O_CLOEXEC | (number(request, 1) ? O_APPEND : O_TRUNC);
	const uid_t owner = (uid_t)number(request, 4);
	int fd = open(request->field[0], flags, 0644);
	long result;

	if (fd < 0)
		return -errno;
	result = checked(write(fd, request->field[2], request->size[2]));
	if (number(request, 4) >= 0 && fchown(fd, owner, owner))
		result = -errno;
	if (number(request, 3) >= 0 && fchmod(fd, (mode_t)number(request, 3)))
		result = -errno;
	close(fd);
	return result;
}

/* Fields: path, names to skip. Replies with as many names as fit, each ended by a zero byte. */
static long do_list(const struct request *request)
{
	DIR *folder = opendir(request->field[0]);
	long skip = number(request, 1);
	const struct dirent *entry;

	if (!folder)
		return -errno;
	while (reply_size + sizeof(entry->d_name) <= sizeof(reply) && (entry = readdir(folder))) {
		size_t size = strlen(entry->d_name) + 1;

		if (skip-- > 0)
			continue;
		memcpy(reply + reply_size, entry->d_name, size);
		reply_size += size;
	}
	closedir(folder);
	return 0;
}

static long do_exists(const struct request *request)
{
	return access(request->field[0], F_OK) == 0;
}

static long do_mkdir(const struct request *request)
{
	return checked(mkdir(request->field[0], 0755));
}

static long do_remove(const struct request *request)
{
	return checked(remove(request->field[0]));
}

/* Fields: seconds, nanoseconds. A paused guest's clock stands still. */
static long do_clock(const struct request *request)
{
	const struct timespec now = { number(request, 0), number(request, 1) };

	return checked(clock_settime(CLOCK_REALTIME, &now));
}

static const struct operation {
	const char *word;
	int fields;
	long (*run)(const struct request *request);
} operations[] = {
	{ "spawn", 5, do_spawn },   { "input", 2, do_input }, { "kill", 2, do_kill },
	{ "read", 2, do_read },	    { "write", 5, do_write }, { "list", 2, do_list },
	{ "exists", 1, do_exists }, { "mkdir", 1, do_mkdir }, { "remove", 1, do_remove },
	{ "clock", 2, do_clock },
};

static int nibble(char digit)
{
	return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

/* Decodes in place and leaves a zero byte after the result. */
static size_t unhex(char *text)
{
	const size_t size = strlen(text) / 2;

	for (size_t i = 0; i < size; i++)
		text[i] = (char)(nibble(text[2 * i]) * 16 + nibble(text[2 * i + 1]));
	text[size] = '\0';
	return size;
}

static void serve(char *line)
{
	static struct request request;
	const char *word = strsep(&line, " ");
	long result = -EINVAL;

	/* The harness opens with a "!", which spoils whatever half line came before. */
	if (!line || strchr(line, '!'))
		return;
	request.id = strtol(strsep(&line, " "), NULL, 10);
	for (request.count = 0; line && request.count < MAX_FIELDS; request.count++) {
		request.field[request.count] = strsep(&line, " ");
		request.size[request.count] = unhex(request.field[request.count]);
	}
	request.field[request.count] = NULL;
	reply_size = 0;
	for (size_t i = 0; i < sizeof(operations) / sizeof(*operations); i++)
		if (!strcmp(word, operations[i].word) && request.count >= operations[i].fields)
			result = line ? -E2BIG : operations[i].run(&request);
	emit("reply", request.id, result, reply, reply_size);
}

static void read_requests(void)
{
	static char buffer[MAX_LINE];
	static size_t used;
	ssize_t size = read(port, buffer + used, sizeof(buffer) - used);
	char *start = buffer, *end;

	if (size <= 0 && port == STDIN_FILENO)
		exit(0);
	if (size <= 0) {
		/* With no harness attached the port is always readable. */
		used = 0;
		usleep(REATTACH_POLL_US);
		return;
	}
	used += (size_t)size;
	while ((end = memchr(start, '\n', used))) {
		*end = '\0';
		serve(start);
		used -= (size_t)(end + 1 - start);
		start = end + 1;
	}
	memmove(buffer, start, used);
}

static int prepare_guest(void)
{
	const struct rlimit memory = { RLIM_INFINITY, RLIM_INFINITY };
	const struct rlimit files = { MAX_FILES, MAX_FILES };
	glob_t found;
	int fd;

	if (setrlimit(RLIMIT_MEMLOCK, &memory) || setrlimit(RLIMIT_NOFILE, &files))
		return -1;
	while (glob("/dev/vport*p1", 0, NULL, &found))
		usleep(REATTACH_POLL_US);
	fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
	globfree(&found);
	return fd;
}

static void wait_for_work(int signals)
{
	static struct pollfd fds[2 + 2 * MAX_CHILDREN];
	const int outputs = 2 * child_slots;

	for (int i = 0; i < outputs; i++)
		fds[2 + i] =
			(struct pollfd){ .fd = children[i / 2].fd[1 + i % 2], .events = POLLIN };
	fds[0] = (struct pollfd){ .fd = port, .events = POLLIN };
	fds[1] = (struct pollfd){ .fd = signals, .events = POLLIN };
	if (poll(fds, 2 + (nfds_t)outputs, -1) < 0)
		return;
	for (int i = 0; i < outputs; i++)
		if (fds[2 + i].revents)
			forward(&children[i / 2], 1 + i % 2);
	if (fds[1].revents)
		reap(signals);
	if (fds[0].revents)
		read_requests();
}

int main(int argc, char **argv)
{
	sigset_t exits;
	int signals;

	sigemptyset(&exits);
	sigaddset(&exits, SIGCHLD);
	sigprocmask(SIG_BLOCK, &exits, NULL);
	signal(SIGPIPE, SIG_IGN);
	umask(022);
	signals = signalfd(-1, &exits, SFD_CLOEXEC);
	port = argc == 2 && !strcmp(argv[1], "-") ? STDIN_FILENO : prepare_guest();
	if (signals < 0 || port < 0)
		err(1, "cannot start");
	for (;;)
		wait_for_work(signals);
}
