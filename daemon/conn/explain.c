// SPDX-License-Identifier: BSD-2-Clause
/* The sentence for a connection's end. */
#include "daemon/conn/explain.h"

#include <sys/param.h>

bool ending_is_routine(const struct ending *ending)
{
	switch (ending->reason) {
	case QPLINK_REASON_CLOSED:
	case QPLINK_REASON_PEER_CLOSED:
	case QPLINK_REASON_CANCELLED:
	case QPLINK_REASON_REJECTED:
		return true;
	default:
		return false;
	}
}

/* The host's daemon has answered, but no packet has crossed the fabric yet. */
static bool is_trying_paths(const struct endpoint *endpoint)
{
	const struct peer *peer = endpoint->holder.conn->link->peer;
	const struct peer_path *path;

	if (!peer->links[LINK_STREAM].up || peer->daemon_heard_at < endpoint->started_at)
		return false;
	DL_FOREACH(peer->paths, path)
		if (path->standing == PATH_CANNOT_BE_CHECKED || trial_is_usable(&path->trial))
			return false;
	return peer->paths != NULL;
}

static const char *stage_words(const struct endpoint *endpoint, enum hs_state stage)
{
	const struct peer_link *link = endpoint->holder.conn->link;

	switch (stage) {
	case HS_REQUESTING:
		if (is_trying_paths(endpoint))
			return "trying the paths to the host";
		if (!link->up || !endpoint->holder.conn->hs.peer_may_know)
			return "reaching the host";
		return link->silent ? "waiting for an answer over the fabric" :
				      "waiting for the listener's answer";
	case HS_DECIDING:
		if (!endpoint->known_to_client && endpoint->attempt->listener_handle)
			return "finding a path to the caller";
		return "waiting for this application to accept";
	case HS_MOVING:
	case HS_ACCEPTING:
		return "moving the QP to RTS";
	case HS_HAS_MOVED:
		return "waiting for the listener's QP to reach RTS";
	default:
		return "waiting for the caller to confirm";
	}
}

/* Nothing refuses a datagram, so silence is all that a wrong fabric address brings. */
static bool met_silence_on_fabric(const struct endpoint *endpoint, const struct ending *ending)
{
	const struct peer_link *link = endpoint->holder.conn->link;

	return ending->stage == HS_REQUESTING && address_is_fabric(&endpoint->peer) &&
	       (!link->up || link->silent) &&
	       (ending->reason == QPLINK_REASON_TIMED_OUT ||
		ending->reason == QPLINK_REASON_UNREACHABLE ||
		ending->reason == QPLINK_REASON_HOST_LOST);
}

/* What most likely kept the deadline from being met. */
static const char *lateness(const struct endpoint *endpoint, enum hs_state stage)
{
	const struct peer_link *link = endpoint->holder.conn->link;

	if (stage == HS_REQUESTING && is_trying_paths(endpoint))
		return "the deadline passed with no datagram from the host; check that RDMA "
		       "traffic passes (UDP port 4791 on RoCE)";
	if (stage == HS_REQUESTING && !link->up)
		return "the deadline passed with no answer; check that the host is up, that its "
		       "qplinkd is running, and that no firewall drops its port";
	if (link->silent)
		return "the deadline passed with no datagram from the host; check that RDMA "
		       "traffic passes (UDP port 4791 on RoCE) and that the address is current";
	if (stage == HS_REQUESTING)
		return "the deadline passed; the listening application is slow, stopped or "
		       "not accepting";
	return reason_advice(QPLINK_REASON_TIMED_OUT);
}

static const char *advice(const struct endpoint *endpoint, const struct ending *ending)
{
	if (ending->by_peer)
		return reason_advice(ending->reason);
	if (met_silence_on_fabric(endpoint, ending))
		return "nothing answers at that fabric address, which changes when its daemon "
		       "restarts; check it on that host, and that RDMA traffic passes";
	switch (ending->reason) {
	case QPLINK_REASON_TIMED_OUT:
		return lateness(endpoint, ending->stage);
	case QPLINK_REASON_PEER_DIED:
		return "the process exited or was killed without closing it";
	default:
		return reason_advice(ending->reason);
	}
}

void explain_ending(const struct endpoint *endpoint, const struct ending *ending,
		    struct fault *fault)
{
	const struct port *port = endpoint->port;
	/* Other protocols carry no text, so theirs is the transport's own. */
	const bool is_peers_text = ending->by_peer && !endpoint->holder.conn->link->peer->foreign;
	char what[256], cause[MSG_TEXT_MAX + 32];

	snprintf(what, sizeof(what),
		 endpoint->is_caller ? "to \"%s\" at %s through %s port %u" :
				       "for \"%s\" from %s through %s port %u",
		 endpoint->service, address_text(&endpoint->peer).text,
		 port ? port->device->name : "an unknown device", port ? port->number : 0);
	if (ending->text.size)
		snprintf(cause, sizeof(cause), "%s%.*s", is_peers_text ? "on that host, " : "",
			 (int)MIN(ending->text.size, MSG_TEXT_MAX), ending->text.data);
	else
		snprintf(cause, sizeof(cause), "%s", advice(endpoint, ending));

	if (ending->stage == HS_READY)
		fault_set(fault, ending->reason, "the connection %s ended: %s", what, cause);
	else
		fault_set(fault, ending->reason, "the connection %s failed while %s: %s", what,
			  stage_words(endpoint, ending->stage), cause);
	text_make_printable(fault->text);
}

void explain_refusal(const struct ipc_start *start, const struct fault *cause, struct fault *fault)
{
	fault_set(fault, cause->reason,
		  "the connection to \"%s\" at %s through %s failed before anything was sent: %s",
		  start->service, address_text(&start->route.peer).text,
		  start->route.device[0] ? start->route.device : "any device", cause->text);
	text_make_printable(fault->text);
}
