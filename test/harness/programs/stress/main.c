// SPDX-License-Identifier: BSD-2-Clause
/* An application that uses the library as roughly as its contract allows. */
#include <string.h>

#include "test/harness/programs/stress/stress.h"

static const struct mode {
	const char *name;
	void (*run)(const struct task *task);
} modes[] = {
	{ "call", run_caller }, { "accept", run_acceptor }, { "threads", run_threads },
	{ "fork", run_fork },	{ "starve", run_starve },   { NULL },
};

struct qplink_conn *prepare(const struct task *task)
{
	struct qplink_conn *conn;

	require(!qplink_resolve(task->context, task->host, &task->path, &conn));
	require(!qplink_create_qp(conn, NULL));
	return conn;
}

void await_cue(void)
{
	int next;

	do
		next = getchar();
	while (next != '\n' && next != EOF);
}

int main(int argc, char **argv)
{
	struct task task = { .path.size = sizeof(task.path) };
	const struct mode *mode = modes;

	while (argc == 7 && mode->name && strcmp(mode->name, argv[1]) != 0)
		mode++;
	if (argc != 7 || !mode->name)
		errx(2, "usage: stress MODE HOST SERVICE tcp|ud COUNT SEED");
	task.host = argv[2];
	task.service = argv[3];
	task.path.transport = strcmp(argv[4], "ud") ? QPLINK_TRANSPORT_TCP : QPLINK_TRANSPORT_UD;
	task.count = (unsigned int)strtoul(argv[5], NULL, 10);
	task.seed = (unsigned int)strtoul(argv[6], NULL, 10);
	setlinebuf(stdout);

	require(!qplink_open(NULL, &task.context));
	mode->run(&task);
	qplink_close(task.context);
	return 0;
}
