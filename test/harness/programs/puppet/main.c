// SPDX-License-Identifier: BSD-2-Clause
/* The puppet's loop, which reads commands and runs them. */
#include "puppet.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

struct qplink_context *context;

static struct command *commands;
static int poller;

void require(bool holds, const char *format, ...)
{
	va_list arguments;

	if (holds)
		return;
	fputs("puppet: ", stderr);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	_exit(3);
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	require(memory, "out of memory");
	return memory;
}

void command_add(struct command *command)
{
	command->next = commands;
	commands = command;
}

void watch_start(struct watch *watch)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };

	require(!epoll_ctl(poller, EPOLL_CTL_ADD, watch->fd, &event), "epoll: %s", strerror(errno));
}

void watch_stop(struct watch *watch)
{
	epoll_ctl(poller, EPOLL_CTL_DEL, watch->fd, NULL);
}

static void run_command(const char *text)
{
	struct call call = { json_tokener_parse(text), json_object_new_object(),
			     line_new("reply") };
	const struct command *command = commands;
	const char *name;
	int result;

	require(call.args, "not JSON: %s", text);
	name = arg_text(&call, "do", "");
	while (command && strcmp(command->name, name) != 0)
		command = command->next;
	require(command, "no such command: %s", name);
	put_number(call.reply, "call", arg_number(&call, "call", 0));

	result = command->run(&call);
	if (result) {
		put_number(call.reply, "errno", -result);
		put_text(call.reply, "reason", qplink_reason_name(qplink_last_reason()));
		put_text(call.reply, "message", qplink_last_message());
	} else {
		args_check_all_taken(&call);
	}
	line_print(call.reply);
	json_object_put(call.args);
	json_object_put(call.taken);
}

static void close_and_exit(void)
{
	conns_close();
	qplink_close(context);
	exit(0);
}

static void read_commands(struct watch *input)
{
	static char buffer[1 << 16];
	static size_t used;
	const ssize_t size = read(input->fd, buffer + used, sizeof(buffer) - used);
	char *end;

	if (size <= 0)
		close_and_exit();
	used += (size_t)size;
	while ((end = memchr(buffer, '\n', used))) {
		*end++ = '\0';
		run_command(buffer);
		used -= (size_t)(end - buffer);
		memmove(buffer, end, used);
	}
	require(used < sizeof(buffer), "the command is too long");
}

COMMAND(open)
{
	const struct qplink_open_options options = {
		.size = sizeof(options),
		.socket = arg_text(call, "socket", NULL),
		.timeout_ms = (uint32_t)arg_number(call, "timeout_ms", 0),
		.flags = arg_flag(call, "drive_client", QPLINK_OPEN_DRIVE_CLIENT) |
			 arg_flag(call, "wait", QPLINK_OPEN_WAIT),
	};
	const int result = qplink_open(&options, &context);

	if (!result)
		events_start();
	return result;
}

/* The process stays, and can only exit afterwards. */
COMMAND(close_context)
{
	conns_close();
	qplink_close(context);
	context = NULL;
	return 0;
}

/* Leaves without closing anything, and without a reply. */
COMMAND(exit)
{
	exit(0);
}

int main(void)
{
	struct watch input = { read_commands, STDIN_FILENO };

	poller = epoll_create1(EPOLL_CLOEXEC);
	watch_start(&input);
	for (;;) {
		/* One at a time, because a handler may free another watch. */
		struct epoll_event event;

		if (epoll_wait(poller, &event, 1, -1) == 1) {
			struct watch *watch = event.data.ptr;

			watch->readable(watch);
		}
	}
}
