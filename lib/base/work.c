// SPDX-License-Identifier: BSD-2-Clause
/* Runs the calls that must not be made under the context's lock. */
#include "lib/base/context.h"

static void run_job(struct job *job)
{
	struct work *work = container_of(job, struct work, job);

	work->run(work);
}

static void finish_job(struct job *job)
{
	struct work *work = container_of(job, struct work, job);

	work->context->work_count--;
	work->context->loop.changed = true;
	work->done(work);
}

void work_queue(struct qplink_context *context, struct work *work)
{
	work->context = context;
	work->job = (struct job){ .run = run_job, .done = finish_job, .lane_key = work->lane };
	DL_APPEND(context->unstarted_work, work);
	context->work_count++;
}

static struct job *take(struct work *work)
{
	DL_DELETE(work->context->unstarted_work, work);
	work->prev = NULL;
	return &work->job;
}

bool work_cancel(struct work *work)
{
	if (work->prev)
		take(work);
	else if (!workers_cancel(work->context->workers, &work->job))
		return false;
	work->context->work_count--;
	return true;
}

void work_submit_all(struct qplink_context *context)
{
	while (context->unstarted_work)
		workers_submit(context->workers, take(context->unstarted_work));
}

void work_run_here(struct qplink_context *context)
{
	while (context->unstarted_work) {
		struct job *job = take(context->unstarted_work);

		loop_step_out(context);
		run_job(job);
		loop_step_in(context);
		finish_job(job);
	}
}
