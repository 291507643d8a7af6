// SPDX-License-Identifier: BSD-2-Clause
/* Clients' verbs descriptors, and the moves made through them. */
#include "daemon/rdma/mover/mover.h"

#include "daemon/rdma/mover/uverbs.h"
#include "lib/common/qp_attr.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct mover {
	struct gate gate;
};

struct verbs_file {
	struct mover *mover;
	struct device *device;
	struct uverbs verbs;
	unsigned int references;
	struct job close;

	/* The first move checks the descriptor, which saves a trip to the workers. */
	pthread_mutex_t check_lock;
	bool checked;
	const char *_Atomic defect;
};

/* Reads only what never changes in the device. Returns what is wrong, or NULL. */
static const char *find_defect(const struct verbs_file *file)
{
	const struct device *device = file->device;
	struct stat status;
	uint64_t guid;

	if (fstat(file->verbs.fd, &status) || !S_ISCHR(status.st_mode))
		return "is a file, pipe or socket, not an RDMA device";
	if (!device || !device->driver_id)
		return "names no device that qplinkd can drive";
	if (status.st_rdev != device->node)
		return "belongs to another device";
	if (uverbs_query_guid(&file->verbs, &guid))
		return "has no verbs context, or its device has been removed";
	if (guid != device->node_guid)
		return "belongs to an earlier device of the same number";
	return NULL;
}

static bool file_is_sound(struct verbs_file *file)
{
	pthread_mutex_lock(&file->check_lock);
	if (!file->checked)
		file->defect = find_defect(file);
	file->checked = true;
	pthread_mutex_unlock(&file->check_lock);
	return !file->defect;
}

static void close_run(struct job *job)
{
	close(container_of(job, struct verbs_file, close)->verbs.fd);
}

static void close_done(struct job *job)
{
	struct verbs_file *file = container_of(job, struct verbs_file, close);

	device_put(file->device);
	pthread_mutex_destroy(&file->check_lock);
	free(file);
}

struct verbs_file *verbs_file_new(struct mover *mover, int fd, struct device *device,
				  uint64_t lane_key)
{
	struct verbs_file *file = malloc(sizeof(*file));

	if (!file) {
		close(fd);
		return NULL;
	}
	*file = (struct verbs_file){
		.mover = mover,
		.device = device ? device_get(device) : NULL,
		.verbs = { .fd = fd, .driver_id = device ? device->driver_id : 0 },
		.references = 1,
		.close = { .run = close_run, .done = close_done, .lane_key = lane_key },
		.check_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return file;
}

struct verbs_file *verbs_file_get(struct verbs_file *file)
{
	file->references++;
	return file;
}

void verbs_file_put(struct verbs_file *file)
{
	if (file && !--file->references)
		workers_submit(file->mover->gate.workers, &file->close);
}

struct device *verbs_file_device(const struct verbs_file *file)
{
	return file->device;
}

void mover_discard_fd(struct mover *mover, int fd, uint64_t lane_key)
{
	verbs_file_put(verbs_file_new(mover, fd, NULL, lane_key));
}

static int modify(void *arg, struct ibv_qp_attr *attr, int mask)
{
	const struct move *move = arg;

	return uverbs_modify_qp(&move->file->verbs, move->qp_handle, attr, mask);
}

static int move_run(struct gate_job *job)
{
	struct move *move = container_of(job, struct move, job);

	if (!file_is_sound(move->file))
		return EBADF;
	return qp_move(&move->plan, modify, move, &move->stage);
}

static void explain(const struct move *move, int error, struct fault *fault)
{
	const struct device *device = move->file->device;
	const char *name = device ? device->name : "an unknown device";
	const char *defect = move->file->defect;

	if (device && device->removed)
		fault_set(fault, QPLINK_REASON_DEVICE_REMOVED, "%s has been removed", name);
	else if (defect)
		fault_set(fault, QPLINK_REASON_QP_FAILED,
			  "the descriptor that the application passed for %s %s", name, defect);
	else
		qp_move_fault(fault, &move->plan, name, move->source_gid, move->stage, error);
}

static void move_done(struct gate_job *job, int error)
{
	struct move *move = container_of(job, struct move, job);
	struct fault fault;

	if (error)
		explain(move, error, &fault);
	verbs_file_put(move->file);
	move->file = NULL;
	move->done(move, error ? &fault : NULL);
}

void move_start(struct move *move, struct verbs_file *file, uint32_t qp_handle,
		const struct qp_plan *plan, const uint8_t source_gid[GID_SIZE])
{
	struct gate_key key = { .lane_key = file->close.lane_key };

	memcpy(key.source, source_gid, GID_SIZE);
	memcpy(key.destination, plan->dgid, GID_SIZE);
	memcpy(move->source_gid, source_gid, GID_SIZE);
	move->file = verbs_file_get(file);
	move->plan = *plan;
	move->qp_handle = qp_handle;
	move->stage = IBV_QPS_RTR;
	move->job.run = move_run;
	move->job.done = move_done;
	gate_submit(&file->mover->gate, &move->job, &key);
}

bool move_cancel(struct move *move)
{
	if (!gate_cancel(&move->job))
		return false;
	verbs_file_put(move->file);
	move->file = NULL;
	return true;
}

struct mover *mover_new(struct workers *workers)
{
	struct mover *mover = calloc(1, sizeof(*mover));

	if (mover)
		mover->gate = (struct gate){ .workers = workers, .clock = clock_now };
	return mover;
}

void mover_free(struct mover *mover)
{
	if (mover)
		gate_clear(&mover->gate);
	free(mover);
}
