// SPDX-License-Identifier: BSD-2-Clause
/* The glue between a daemon's engine and its applications. */
#include "test/sim/sim.h"

#define BYTES_OF(object) ((struct bytes){ (const uint8_t *)&(object), sizeof(object) })
#define NO_BYTES ((struct bytes){ 0 })

static void tell(struct end *end, event_fn *run, struct bytes bytes)
{
	struct process *process = end->process;

	schedule_bytes(socket_delay(&process->told_at), &process->actor, run, end, bytes)->value =
		process->host->daemon.life;
}

static void tell_ended(struct end *end, enum qplink_reason reason)
{
	const uint8_t code = (uint8_t)reason;

	TRACE(end->process->host, "qp %u ends: %s", end->qpn, reason_name(reason));
	end->ended = true;
	end->conn = NULL;
	tell(end, app_ended, BYTES_OF(code));
}

static void attach(struct end *end, struct conn *conn)
{
	TRACE(end->process->host, "qp %u is %04x", end->qpn, (uint16_t)conn->local.serial);
	conn->user = end;
	end->conn = conn;
	end->epoch = end->process->host->daemon.life;
	end->watched_since = end->began_at = world.now;
}

/* The end's connection in the daemon that is running now, which is about to have work. */
static struct conn *conn_of(const struct end *end)
{
	struct host *host = end->process->host;

	daemon_wake(host);
	return end->epoch == host->daemon.life ? end->conn : NULL;
}

static struct proposal proposal_of(const struct end *end)
{
	static const struct qp_options defaults = { .rd_in = 16, .rd_out = 16, .mtu = 4096 };
	struct proposal proposal = {
		.end = { .terms.path = end->process->host->paths[end->rail],
			 .terms.defaults = defaults,
			 .qpn = end->qpn,
			 .terms.psn = (uint32_t)random_bits(),
			 .qp_kind = QP_RC },
		.process = end->process->process,
		.data = end_data(end),
		.is_slow_to_move = true,
	};

	qp_options_init(&proposal.end.options);
	proposal.end.options.rd_in = end->rd_in;
	proposal.end.options.rd_out = end->rd_out;
	if (chance(world.weather.mischief / 2))
		proposal.end.options.min_rd_out = 2;
	return proposal;
}

void client_connect(struct event *event)
{
	struct end *end = event->subject;
	struct host *host = end->process->host;
	const struct attempt *attempt = end->attempt;
	const struct connect_request request = {
		.proposal = proposal_of(end),
		.uid = end->process->uid,
		.service = "service",
		.called = &attempt->address,
		.label = attempt->label,
		.timeout = attempt->timeout,
		.features = PEER_FEATURE_CONTROL | (chance(75) ? PEER_FEATURE_OFFER : 0),
	};
	struct fault fault;
	struct peer *peer = engine_peer_at(&host->engine, &attempt->address, &fault);
	struct conn *conn =
		peer ? engine_connect(&peer->links[attempt->link], &request, &fault) : NULL;

	CHECK("a connect begins", conn);
	attach(end, conn);
	engine_await_path(conn);
	daemon_wake(host);
}

static struct path_ends ends_on(const struct conn *conn, enum network rail)
{
	const struct peer *peer = conn->link->peer;

	return (struct path_ends){ rail, host_of(peer)->paths[rail].address,
				   host_behind(peer)->paths[rail].address };
}

static void use_agreed_path(struct conn *conn, const struct end *end)
{
	const struct path_ends ends = { end->rail, end->process->host->paths[end->rail].address,
					conn->peer_offer.port };

	engine_use_path(conn, &ends);
}

/* A simulated QP belongs to no device, so a caller chooses its rail and its GID in one step. */
static void choose_as_caller(struct conn *conn, struct end *end)
{
	struct peer *peer = conn->link->peer;
	struct path_candidate candidates[RAILS];
	struct path_choice choice;
	size_t count = 0;

	for (enum network rail = 0; rail < RAILS; rail++) {
		candidates[count] = (struct path_candidate){ ends_on(conn, rail), RAILS - rail };
		count += engine_find_port(peer, &candidates[count].ends.remote) != NULL;
	}
	CHECK("a peer has ports", count);
	choice = engine_choose_path(peer, candidates, count, end->began_at);
	if (choice.verdict == CHOICE_WAITING)
		return;
	end->rail = candidates[choice.index].ends.local_port;
	conn->offer.port = candidates[choice.index].ends.local;
	engine_use_path(conn, &candidates[choice.index].ends);
}

static void choose_path(struct conn *conn)
{
	struct end *end = conn->user;
	const struct path_candidate only = { ends_on(conn, end->rail) };
	enum choice_verdict verdict;

	if (end->side == CALLER) {
		choose_as_caller(conn, end);
		return;
	}
	verdict = engine_choose_path(conn->link->peer, &only, 1, end->began_at).verdict;
	if (verdict == CHOICE_NONE) {
		engine_close(conn, QPLINK_REASON_NO_PATH, NULL, NO_BYTES);
	} else if (verdict == CHOICE_MADE) {
		engine_use_path(conn, &only.ends);
		end->is_checked = conn->path->standing == PATH_CAN_BE_CHECKED;
		tell(end, app_request, NO_BYTES);
	}
}

void client_accept(struct event *event)
{
	struct conn *conn = conn_of(event->subject);
	const struct proposal proposal = proposal_of(event->subject);

	if (conn)
		engine_accept(conn, &proposal);
}

void client_moved(struct event *event)
{
	struct conn *conn = conn_of(event->subject);

	if (conn)
		engine_moved(conn);
}

void client_notify(struct event *event)
{
	const struct end *end = event->subject;
	struct conn *conn = conn_of(end);

	if (!conn)
		return;
	engine_notify(conn);
	CHECK("rule 5: data may overtake the ready event", end->was_ready);
}

void client_control(struct event *event)
{
	struct conn *conn = conn_of(event->subject);

	if (conn)
		engine_send_control(conn, (struct bytes){ event->bytes, event->size });
}

void client_close(struct event *event)
{
	const enum qplink_reason reason = (enum qplink_reason)event->value;
	struct end *end = event->subject;
	struct conn *conn = conn_of(end);

	if (conn)
		engine_close(conn, reason, reason == QPLINK_REASON_QP_FAILED ? "RTR failed" : NULL,
			     reason == QPLINK_REASON_REJECTED ? end_data(end->attempt->caller) :
								NO_BYTES);
}

void client_claim(struct event *event)
{
	struct end *end = event->subject;
	struct host *host = end->process->host;
	struct fault fault;
	struct conn *conn = engine_claim(&host->engine, &end->claim, &fault);

	totals.claims++;
	if (conn) {
		attach(end, conn);
		use_agreed_path(conn, end);
	} else {
		TRACE(host, "qp %u cannot be claimed: %s", end->qpn, fault.text);
		check_end_has_cause(end, fault.reason);
		tell_ended(end, fault.reason);
	}
	daemon_wake(host);
}

static void settle_orphan(struct conn *conn)
{
	const struct host *host = host_of(conn->link->peer);

	for (size_t slot = 0; slot < PROCESSES_PER_HOST; slot++) {
		const struct process *process = host->processes[slot];

		if (process->actor.life != conn->process.context)
			continue;
		if (process->registered == host->daemon.life)
			engine_close(conn, QPLINK_REASON_CLOSED, NULL, NO_BYTES);
		return;
	}
	engine_close(conn, QPLINK_REASON_PEER_DIED, NULL, NO_BYTES);
}

static void settle_orphans(struct host *host)
{
	struct conn *conn, *next;

	HASH_ITER(by_local, host->engine.by_local, conn, next)
		if (conn->hs.unclaimed)
			settle_orphan(conn);
	daemon_wake(host);
}

void client_registered(struct event *event)
{
	struct process *process = event->subject;

	process->registered = process->host->daemon.life;
	settle_orphans(process->host);
}

void client_gone(struct event *event)
{
	struct process *process = event->subject;
	struct end *end;

	LL_FOREACH(process->ends, end)
		if (conn_of(end))
			engine_close(end->conn, QPLINK_REASON_PEER_DIED, NULL, NO_BYTES);
	settle_orphans(process->host);
}

/* The process that admit() has picked, for the request() that follows it at once. */
static struct process *admitted_by;

static int admit(struct peer_link *link, const struct msg *req, uint32_t *uid, struct fault *fault)
{
	const struct host *host = host_of(link->peer);
	struct process *listener = label_is_empty(&req->label) ?
					   PICK(host->processes) :
					   labelled_process(host, &req->label);

	if (listener->registered != host->daemon.life)
		return fault_set(fault, QPLINK_REASON_NO_SERVICE, "nothing listens");
	if (chance(world.weather.mischief / 4))
		return fault_set(fault, QPLINK_REASON_BUSY, "the queue is full");
	*uid = listener->uid;
	admitted_by = listener;
	return 0;
}

static void request(struct conn *conn, const struct msg *req)
{
	struct end *caller = end_by_qpn(req->offer.qpn);
	struct end *end = end_new(caller->attempt, ACCEPTOR, admitted_by);

	end->label = req->label;
	attach(end, conn);
	check_request(end->process->host, caller->attempt);
	check_data(caller, req->data);
	end->rail = rail_of(req->offer.port.gid);
	engine_await_path(conn);
}

static void orphan(struct conn *conn)
{
	totals.orphans++;
	settle_orphan(conn);
}

static void move_qp(struct conn *conn, struct bytes data)
{
	struct end *end = conn->user;

	CHECK("rule 1: a new QP is in INIT, and moves once", end && !end->moving);
	end->moving = true;
	use_agreed_path(conn, end);
	if (end->side == CALLER)
		check_data(end_by_qpn(conn->plan.dest_qpn), data);
	tell(end, app_move, BYTES_OF(conn->plan));
}

static void ready(struct conn *conn)
{
	struct end *end = conn->user;
	struct claim claim;

	CHECK("one outcome: ready comes once, and before the end", end && !end->was_ready);
	TRACE(end->process->host, "qp %u is ready, with qp %u", end->qpn, end->qp.dest_qpn);
	end->was_ready = true;
	check_ready(end);
	engine_make_claim(conn, &claim);
	tell(end, app_ready, BYTES_OF(claim));
}

static void ended(struct conn *conn, const struct ending *ending)
{
	struct end *end = conn->user;

	CHECK("one outcome: the end comes once", end ? end->conn == conn : conn->hs.unclaimed);
	check_ending(end, conn, ending);
	if (end)
		tell_ended(end, ending->reason);
}

static void control(struct conn *conn, struct bytes data)
{
	tell(conn->user, control_receive, data);
}

const struct engine_ops client_ops = {
	.admit = admit,
	.request = request,
	.choose_path = choose_path,
	.orphan = orphan,
	.move_qp = move_qp,
	.ready = ready,
	.control = control,
	.ended = ended,
};
