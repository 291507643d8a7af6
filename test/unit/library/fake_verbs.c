// SPDX-License-Identifier: BSD-2-Clause
/*
 * One device that counts its objects, and checks that no call comes under the context's lock. The
 * library finds these functions before libibverbs' own.
 */
#include "test/unit/library/stage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#undef fail /* cmocka and the library each have one */
#include "lib/base/context.h"

#undef ibv_get_device_list

struct fake_verbs fake;

static struct ibv_device the_device = { .name = DEVICE };

/* The kernel frees what is left in a verbs context, so the fake has to know its objects. */
struct fake_qp {
	struct ibv_qp qp;
	struct fake_qp *prev, *next;
};

static pthread_mutex_t qps_lock = PTHREAD_MUTEX_INITIALIZER;
static struct fake_qp *all_qps;

/* Whoever else holds the lock lets go of it soon, so only this thread's own hold times out. */
static void check_lock_is_free(const char *name)
{
	const struct timespec deadline = realtime_after(PATIENCE_MS / 4);
	struct qplink_context *checked = context;

	if (!checked || fake.called_under_lock)
		return;
	if (pthread_mutex_timedlock(&checked->lock, &deadline))
		fake.called_under_lock = name;
	else
		pthread_mutex_unlock(&checked->lock);
}

void fake_enter(enum fake_call call, const char *name)
{
	check_lock_is_free(name);
	if (call != FAKE_OTHER && call == fake.blocking) {
		sem_post(&fake.entered);
		sem_wait(&fake.proceed);
	}
}

void fake_await_blocked(void)
{
	const struct timespec deadline = realtime_after(PATIENCE_MS);

	assert_int_equal(sem_timedwait(&fake.entered, &deadline), 0);
}

void fake_unblock(void)
{
	if (atomic_exchange(&fake.blocking, FAKE_OTHER) != FAKE_OTHER)
		sem_post(&fake.proceed);
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	static struct ibv_device *list[] = { &the_device, NULL };

	fake_enter(FAKE_OTHER, __func__);
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

static void *zeroed(size_t size)
{
	void *object = calloc(1, size);

	if (!object)
		abort();
	return object;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *verbs = zeroed(sizeof(*verbs));

	fake_enter(FAKE_OPEN, __func__);
	verbs->device = device;
	verbs->cmd_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	fake.contexts++;
	return verbs;
}

static void free_qp(struct fake_qp *qp)
{
	DL_DELETE(all_qps, qp);
	free(qp);
	fake.qps--;
}

int ibv_close_device(struct ibv_context *verbs)
{
	struct fake_qp *qp, *next;

	fake_enter(FAKE_OTHER, __func__);
	pthread_mutex_lock(&qps_lock);
	DL_FOREACH_SAFE(all_qps, qp, next) {
		if (qp->qp.context != verbs)
			continue;
		ibv_destroy_cq(qp->qp.send_cq);
		free_qp(qp);
		fake.qps_left_in_context++;
	}
	pthread_mutex_unlock(&qps_lock);
	close(verbs->cmd_fd);
	free(verbs);
	fake.contexts--;
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *verbs)
{
	struct ibv_pd *pd = zeroed(sizeof(*pd));

	fake_enter(FAKE_OTHER, __func__);
	pd->context = verbs;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	fake_enter(FAKE_OTHER, __func__);
	free(pd);
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *verbs, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq *cq = zeroed(sizeof(*cq));

	fake_enter(FAKE_OTHER, __func__);
	cq->context = verbs;
	cq->cqe = cqe;
	fake.cqs++;
	return cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	fake_enter(FAKE_OTHER, __func__);
	free(cq);
	fake.cqs--;
	return 0;
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	fake_enter(FAKE_OTHER, __func__);
	*srq_attr = (struct ibv_srq_attr){ .max_wr = (uint32_t)fake.srq_size, .max_sge = 1 };
	return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	static atomic_uint last_number = 16;
	struct fake_qp *made;
	struct ibv_qp *qp;

	fake_enter(FAKE_CREATE, __func__);
	errno = fake.create_error;
	if (errno)
		return NULL;
	made = zeroed(sizeof(*made));
	qp = &made->qp;
	qp->context = pd->context;
	qp->pd = pd;
	qp->send_cq = qp_init_attr->send_cq;
	qp->recv_cq = qp_init_attr->recv_cq;
	qp->qp_type = qp_init_attr->qp_type;
	qp->qp_num = ++last_number;
	qp->handle = qp->qp_num + 1000;
	pthread_mutex_lock(&qps_lock);
	DL_APPEND(all_qps, made);
	pthread_mutex_unlock(&qps_lock);
	fake.qps++;
	return qp;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	fake_enter(FAKE_DESTROY, __func__);
	pthread_mutex_lock(&qps_lock);
	free_qp(container_of(qp, struct fake_qp, qp));
	pthread_mutex_unlock(&qps_lock);
	return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	static const enum fake_call calls[IBV_QPS_UNKNOWN] = {
		[IBV_QPS_RTR] = FAKE_RTR,
		[IBV_QPS_ERR] = FAKE_FLUSH,
	};

	fake_enter(calls[attr->qp_state], __func__);
	if (attr->qp_state == IBV_QPS_RTR && fake.rtr_error)
		return fake.rtr_error;
	qp->state = attr->qp_state;
	fake.moves[attr->qp_state]++;
	return 0;
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return EOPNOTSUPP;
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return EOPNOTSUPP;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	fake_enter(FAKE_OTHER, __func__);
	if (qp->state == IBV_QPS_INIT && fake.daemon_has_moved)
		qp->state = IBV_QPS_RTS;
	attr->qp_state = qp->state;
	return 0;
}
