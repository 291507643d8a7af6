// SPDX-License-Identifier: BSD-2-Clause
/* What the yardsticks share. */
#include "test/bench/rig.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "test/bench/counters.h"

void rig_open(struct rig *rig, struct ibv_context *verbs)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 64, .max_sge = 1 } };

	rig->shape = (struct ibv_qp_init_attr){
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	rig->pd = ibv_alloc_pd(verbs);
	must(rig->pd);
	rig->shape.send_cq = rig->shape.recv_cq = ibv_create_cq(verbs, 256, NULL, NULL, 0);
	rig->shape.srq = ibv_create_srq(rig->pd, &srq);
	must(rig->shape.send_cq && rig->shape.srq);
}

struct ibv_qp **rig_make_qps(const struct rig *rig, int count)
{
	const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags =
					    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ };
	struct ibv_qp **qps = calloc((size_t)count, sizeof(struct ibv_qp *));

	must(qps);
	for (int i = 0; i < count; i++) {
		struct ibv_qp_init_attr shape = rig->shape;

		qps[i] = ibv_create_qp(rig->pd, &shape);
		must(qps[i] && !ibv_modify_qp(qps[i], &init, mask));
	}
	return qps;
}

double start_clock(void)
{
	if (getenv("BENCH_COUNT"))
		counters_start();
	return now_ms();
}

double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int count_argument(const char *text)
{
	char *end;
	const long count = strtol(text, &end, 10);

	if (*end || count < 1 || count > 1000000)
		errx(2, "'%s' is not a number from 1 to 1000000", text);
	return (int)count;
}

static int by_value(const void *left, const void *right)
{
	const double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

void report(int count, double total_ms, double *each_ms)
{
	if (getenv("BENCH_COUNT"))
		counters_report(count);
	qsort(each_ms, (size_t)count, sizeof(*each_ms), by_value);
	printf("{\"event\":\"bench\",\"connections\":%d,\"failed\":0,\"total_ms\":%.3f,"
	       "\"p50_ms\":%.3f}\n",
	       count, total_ms, each_ms[(count - 1) / 2]);
	fflush(stdout);
}

static void on_rank_ended(int number)
{
	_exit(1);
}

void time_ranks(int ranks, void (*prepare)(int rank, int ranks),
		void (*connect)(int rank, int ranks))
{
	pthread_barrier_t *barrier = mmap(NULL, sizeof(*barrier), PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t shared;
	double ms;

	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	must(barrier != MAP_FAILED &&
	     !pthread_barrier_init(barrier, &shared, (unsigned int)ranks + 1));
	signal(SIGCHLD, on_rank_ended);
	for (int rank = 0; rank < ranks; rank++) {
		const pid_t child = fork();

		must(child >= 0);
		if (child)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prepare(rank, ranks);
		pthread_barrier_wait(barrier); /* all have prepared */
		pthread_barrier_wait(barrier); /* the clock is running */
		connect(rank, ranks);
		pthread_barrier_wait(barrier);
		pause();
	}
	pthread_barrier_wait(barrier);
	ms = -now_ms();
	pthread_barrier_wait(barrier);
	pthread_barrier_wait(barrier);
	ms += now_ms();
	printf("{\"event\":\"bench\",\"failed\":0,\"total_ms\":%.3f}\n", ms);
}
