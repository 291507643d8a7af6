// SPDX-License-Identifier: BSD-2-Clause
/* Makes QPs ahead of time, hands them to connections, and replaces them when that harms nobody. */
#include "lib/conn/pool.h"

#include <stdio.h>

#define POOL_SIZE_MAX 1000000

/* The first fill queues this many creations at once, so that a failure stops the rest. */
#define FIRST_FILL_WIDTH 64

/*
 * An adapter runs only so many commands at once, and a refill would take them from the burst that
 * the pool is there for. So it waits until no QP has been taken for this long, or one is missed.
 */
#define QUIET_TIME (20 * MILLISECOND)

/* One of the pool's QPs. */
struct slot {
	struct qp_owner owner;
	struct qplink_pool *pool;
	struct qp *qp;
	struct qp_owner *heir; /* who has drawn it while it is being made; it is then in no list */
	bool needs_check;      /* its port has changed during its present job */
	struct slot *prev, *next;
};

struct qplink_pool {
	struct handle handle;
	struct qp_recipe recipe;
	uint32_t size;
	struct slot *idle; /* in INIT, oldest first */
	struct slot *busy; /* those that are being made, then those that are being checked */
	uint32_t idle_count, busy_count;
	uint32_t holds;	  /* a close waits for these: see pool_hold(), and discard() */
	uint32_t awaited; /* slots with an heir */
	uint32_t width;	  /* how many QPs a fill makes at once */
	bool is_filling;
	bool has_lost_objects; /* the application's verbs objects were on a device that has gone */
	usec_t drawn_at;
	struct fault failure; /* why the last fill stopped short */
};

static bool has_verbs_objects(const struct qp_recipe *recipe)
{
	const struct qplink_qp_options *options = &recipe->options;

	return options->pd || options->srq || options->send_cq || options->recv_cq ||
	       options->channel;
}

static void on_job_done(struct qp_owner *owner, enum qp_job job, const struct fault *fault);

static void stop_filling(struct qplink_pool *pool, const struct fault *fault)
{
	if (pool->is_filling)
		pool->failure = *fault;
	pool->is_filling = false;
}

static void add_busy(struct slot *slot)
{
	if (slot->qp->job == QP_CREATING)
		DL_PREPEND(slot->pool->busy, slot);
	else
		DL_APPEND(slot->pool->busy, slot);
	slot->pool->busy_count++;
}

static void remove_busy(struct slot *slot)
{
	DL_DELETE(slot->pool->busy, slot);
	slot->pool->busy_count--;
}

static struct slot *remove_idle(struct qplink_pool *pool)
{
	struct slot *slot = pool->idle;

	DL_DELETE(pool->idle, slot);
	pool->idle_count--;
	return slot;
}

/* Returns a slot whose QP's creation is queued, or NULL with the last error set. */
static struct slot *slot_new(struct qplink_pool *pool, uint64_t lane)
{
	struct qp_recipe recipe = pool->recipe;
	struct slot *slot = malloc(sizeof(*slot));

	if (!slot) {
		(void)fail_no_memory();
		return NULL;
	}
	*slot = (struct slot){ .owner.job_done = on_job_done, .pool = pool };
	recipe.options.qp_type = recipe.options.qp_type ?: IBV_QPT_RC;
	slot->qp = qp_create(pool->handle.context, &slot->owner, &recipe, lane);
	if (slot->qp)
		return slot;
	free(slot);
	return NULL;
}

/* Any thread may get here, in any call, so its last error is put back. */
static void start_creation(struct qplink_pool *pool)
{
	const struct fault earlier_error = *last_fault();
	struct slot *slot = slot_new(pool, LANE_POOL);

	if (slot)
		add_busy(slot);
	else
		stop_filling(pool, last_fault());
	*last_fault() = earlier_error;
}

/*
 * A refill makes one QP at a time, and none while a connection waits for its own. So it never takes
 * the last of the locked memory from a connection, nor more than one of the adapter's commands.
 */
static void go_on_filling(struct qplink_pool *pool)
{
	while (pool->is_filling && pool->idle_count + pool->busy_count < pool->size &&
	       pool->busy_count < pool->width && !pool->awaited)
		start_creation(pool);
	if (pool->idle_count >= pool->size)
		pool->is_filling = false;
	work_submit_all(pool->handle.context);
}

static void start_filling(struct qplink_pool *pool)
{
	pool->is_filling = !pool->has_lost_objects;
	go_on_filling(pool);
}

/* The slot must be in neither list. */
static void discard(struct slot *slot)
{
	pool_hold(slot->pool);
	qp_cancel(slot->qp);
	qp_release(slot->qp);
}

static void start_check(struct slot *slot)
{
	slot->needs_check = false;
	add_busy(slot);
	qp_start_check(slot->qp);
}

static void pass_to_heir(struct slot *slot, enum qp_job job, const struct fault *fault)
{
	struct qplink_pool *pool = slot->pool;
	struct qp_owner *heir = slot->heir;

	if (job != QP_RELEASING)
		slot->qp->owner = heir;
	free(slot);
	pool->awaited--;
	heir->job_done(heir, job, fault);
	if (pool->is_filling)
		go_on_filling(pool);
	handle_put(&pool->handle);
}

static void on_job_done(struct qp_owner *owner, enum qp_job job, const struct fault *fault)
{
	struct slot *slot = container_of(owner, struct slot, owner);
	struct qplink_pool *pool = slot->pool;

	if (slot->heir) {
		pass_to_heir(slot, job, fault);
		return;
	}
	if (job == QP_RELEASING) {
		free(slot);
		pool_let_go(pool);
		return;
	}
	remove_busy(slot);
	if (fault) {
		discard(slot);
	} else if (slot->needs_check) {
		start_check(slot);
	} else {
		DL_APPEND(pool->idle, slot);
		pool->idle_count++;
	}
	if (fault && job == QP_CREATING)
		stop_filling(pool, fault);
	else if (fault)
		start_filling(pool);
	else
		go_on_filling(pool);
}

const char *pool_only_device(const struct qplink_pool *pool)
{
	return has_verbs_objects(&pool->recipe) ? pool->recipe.device : NULL;
}

void pool_shrink(struct qplink_pool *pool)
{
	if (pool->size)
		pool->size--;
}

void pool_hold(struct qplink_pool *pool)
{
	handle_get(&pool->handle);
	pool->holds++;
}

void pool_let_go(struct qplink_pool *pool)
{
	pool->holds--;
	pool->handle.context->loop.changed = true;
	handle_put(&pool->handle);
}

/* Gives the QP that a refill is making, or else a new one. The refill goes on after that. */
static struct qp *draw_unfinished(struct qplink_pool *pool, struct qp_owner *owner)
{
	struct slot *slot = pool->busy;

	if (slot && slot->qp->job == QP_CREATING)
		remove_busy(slot);
	else
		slot = slot_new(pool, LANE_CREATE);
	if (!slot)
		return NULL;
	slot->heir = owner;
	pool->awaited++;
	pool->is_filling = true;
	handle_get(&pool->handle);
	return slot->qp;
}

static struct qp *draw_idle(struct qplink_pool *pool, struct qp_owner *owner)
{
	struct slot *slot = remove_idle(pool);
	struct qp *qp = slot->qp;

	free(slot);
	qp->owner = owner;
	pool->drawn_at = clock_now();
	if (pool->handle.deadline.deadline.when == NEVER)
		handle_set_deadline(&pool->handle, pool->drawn_at + QUIET_TIME);
	if (pool->is_filling)
		go_on_filling(pool);
	return qp;
}

struct qp *pool_draw(struct qplink_pool *pool, struct qp_owner *owner, const char *device,
		     uint8_t port_num, enum ibv_qp_type type)
{
	const enum ibv_qp_type named = pool->recipe.options.qp_type;
	const bool fits = !strcmp(device, pool->recipe.device) &&
			  port_num == pool->recipe.port_num && (named || type == IBV_QPT_RC);
	struct qp_recipe recipe;

	if (pool->handle.closed) {
		(void)fail(INVALID, "the pool has been closed");
		return NULL;
	}
	if (pool->has_lost_objects) {
		(void)fail(DEVICE_REMOVED,
			   "the pool's verbs objects are on a device that has been removed");
		return NULL;
	}
	if (fits)
		return pool->idle ? draw_idle(pool, owner) : draw_unfinished(pool, owner);
	recipe = pool->recipe;
	snprintf(recipe.device, sizeof(recipe.device), "%s", device);
	recipe.port_num = port_num;
	recipe.options.qp_type = named ?: type;
	return qp_create(pool->handle.context, owner, &recipe, LANE_CREATE);
}

static void pool_expire(struct handle *handle)
{
	struct qplink_pool *pool = (struct qplink_pool *)handle;

	if (clock_now() < pool->drawn_at + QUIET_TIME)
		handle_set_deadline(handle, pool->drawn_at + QUIET_TIME);
	else
		start_filling(pool);
}

/* The kernel may move a port's QPs to ERR when its link goes down, even those in INIT. */
static void pool_device_changed(struct handle *handle, const char *name)
{
	struct qplink_pool *pool = (struct qplink_pool *)handle;
	struct slot *slot;

	if (name && strcmp(name, pool->recipe.device) != 0)
		return;
	DL_FOREACH(pool->busy, slot)
		slot->needs_check = true;
	while (pool->idle)
		start_check(remove_idle(pool));
}

static void empty(struct qplink_pool *pool)
{
	pool->is_filling = false;
	handle_set_deadline(&pool->handle, NEVER);
	while (pool->idle)
		discard(remove_idle(pool));
	while (pool->busy) {
		struct slot *slot = pool->busy;

		remove_busy(slot);
		discard(slot);
	}
}

/* If the library's own device comes back, the first QP that is missed starts a refill. */
static void pool_device_removed(struct handle *handle, const char *name)
{
	struct qplink_pool *pool = (struct qplink_pool *)handle;
	struct fault fault;

	if (strcmp(name, pool->recipe.device) != 0)
		return;
	fault_set(&fault, QPLINK_REASON_DEVICE_REMOVED, "%s has been removed", name);
	stop_filling(pool, &fault);
	pool->has_lost_objects = has_verbs_objects(&pool->recipe);
	empty(pool);
}

static void pool_close(struct handle *handle)
{
	struct qplink_pool *pool = (struct qplink_pool *)handle;
	struct handle *other;

	empty(pool);
	handle_close(handle);
	DL_FOREACH(handle->context->handles, other)
		if (!other->closed && other->ops->pool_closed)
			other->ops->pool_closed(other, pool);
}

static bool has_no_holds(const void *arg)
{
	const struct qplink_pool *pool = arg;

	return !pool->holds || pool->handle.context->closing;
}

static void close_and_wait(struct qplink_pool *pool)
{
	handle_get(&pool->handle);
	if (!pool->handle.closed)
		pool_close(&pool->handle);
	loop_wait(pool->handle.context, has_no_holds, pool, UNTIL_OUTCOME);
	handle_put(&pool->handle);
}

static bool has_stopped_filling(const struct handle *handle)
{
	return !((const struct qplink_pool *)handle)->is_filling;
}

static int fill_for_first_time(struct qplink_pool *pool)
{
	int error;

	handle_get(&pool->handle);
	start_filling(pool);
	error = handle_wait(&pool->handle, has_stopped_filling, 0, UNTIL_OUTCOME);
	pool->width = 1;
	if (!error && pool->failure.reason)
		error = negative(fault_set(last_fault(), pool->failure.reason,
					   "a pool of %u QPs stopped at %u: %s", pool->size,
					   pool->idle_count, pool->failure.text));
	if (error)
		close_and_wait(pool);
	handle_put(&pool->handle);
	return error;
}

/* Names the device of the application's verbs objects, or else the default one. */
static int name_default_device(struct qp_recipe *recipe)
{
	const struct qplink_qp_options *options = &recipe->options;
	const struct ibv_pd *pd = options->srq && !options->pd ? options->srq->pd : options->pd;

	if (!pd)
		return device_name_default(recipe->device);
	return name_read(recipe->device, sizeof(recipe->device),
			 ibv_get_device_name(pd->context->device), "a device's name");
}

static int read_recipe(struct qp_recipe *recipe, uint32_t count, const struct qplink_qp_options *qp,
		       const struct qplink_pool_options *given)
{
	struct qplink_pool_options options;
	int error = read_options(&options, given, 0);

	if (!error)
		error = read_options(&recipe->options, qp, QP_FLAGS);
	if (error)
		return error;
	if (count > POOL_SIZE_MAX)
		return fail(INVALID, "a pool can hold at most %d QPs, not %u", POOL_SIZE_MAX,
			    count);
	if (options.port_num > UINT8_MAX)
		return fail(INVALID, "port_num is %u, but cannot be above 255", options.port_num);
	if (qp_check_creatable(recipe->options.qp_type))
		return last_error();
	recipe->port_num = (uint8_t)(options.port_num ?: 1);
	recipe->hooks = (struct qp_hooks){ options.prepare, options.release, options.user };
	if (!options.device)
		return name_default_device(recipe);
	return name_read(recipe->device, sizeof(recipe->device), options.device, "a device's name");
}

struct qplink_pool *pool_new_empty(struct qplink_context *context)
{
	static const struct handle_ops ops = {
		.device_changed = pool_device_changed,
		.device_removed = pool_device_removed,
		.expire = pool_expire,
		.close = pool_close,
	};

	return handle_new(context, &ops, sizeof(struct qplink_pool), 0);
}

int qplink_pool_open(struct qplink_context *context, uint32_t count,
		     const struct qplink_qp_options *qp, const struct qplink_pool_options *options,
		     struct qplink_pool **result)
{
	struct qp_recipe recipe = { 0 };
	struct qplink_pool *pool;
	int error;

	if (!result)
		return fail_null("the place for the pool");
	*result = NULL;
	error = read_recipe(&recipe, count, qp, options);
	if (!error)
		error = context_enter(context);
	if (error)
		return error;
	pool = pool_new_empty(context);
	if (!pool)
		return context_leave(context, fail_no_memory());
	pool->recipe = recipe;
	pool->size = count;
	pool->width = FIRST_FILL_WIDTH;
	error = fill_for_first_time(pool);
	if (!error)
		*result = pool;
	return context_leave(context, error);
}

uint32_t qplink_pool_count(struct qplink_pool *pool)
{
	uint32_t count;

	if (handle_enter(handle_of(pool)))
		return 0;
	count = pool->idle_count;
	context_leave(pool->handle.context, 0);
	return count;
}

void qplink_pool_close(struct qplink_pool *pool)
{
	struct qplink_context *context;

	if (!pool || handle_enter(&pool->handle))
		return;
	context = pool->handle.context;
	close_and_wait(pool);
	context_leave(context, 0);
}
