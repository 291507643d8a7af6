// SPDX-License-Identifier: BSD-2-Clause
/* One device that only counts. The library finds these functions before libibverbs' own. */
#include "test/unit/library/stage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#undef ibv_get_device_list

struct fake_verbs fake;

static struct ibv_device the_device = { .name = DEVICE };

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	static struct ibv_device *list[] = { &the_device, NULL };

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

	verbs->device = device;
	verbs->cmd_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	fake.contexts++;
	return verbs;
}

int ibv_close_device(struct ibv_context *verbs)
{
	close(verbs->cmd_fd);
	free(verbs);
	fake.contexts--;
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *verbs)
{
	struct ibv_pd *pd = zeroed(sizeof(*pd));

	pd->context = verbs;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	free(pd);
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *verbs, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq *cq = zeroed(sizeof(*cq));

	cq->context = verbs;
	fake.cqs++;
	return cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	free(cq);
	fake.cqs--;
	return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	static atomic_uint last_number = 16;
	struct ibv_qp *qp;

	errno = fake.create_error;
	if (errno)
		return NULL;
	qp = zeroed(sizeof(*qp));
	qp->context = pd->context;
	qp->pd = pd;
	qp->qp_type = qp_init_attr->qp_type;
	qp->qp_num = ++last_number;
	qp->handle = qp->qp_num + 1000;
	fake.qps++;
	return qp;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	free(qp);
	fake.qps--;
	return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if (attr->qp_state == IBV_QPS_RTR && fake.block_rtr) {
		sem_post(&fake.entered);
		sem_wait(&fake.proceed);
	}
	if (attr->qp_state == IBV_QPS_RTR && fake.rtr_error)
		return fake.rtr_error;
	qp->state = attr->qp_state;
	fake.moves[attr->qp_state]++;
	return 0;
}
