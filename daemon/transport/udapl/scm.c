// SPDX-License-Identifier: BSD-2-Clause
/* The scm transport: uDAPL over TCP, with a socket for each call. */
#include "daemon/transport/udapl/scm.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/transport/stream.h"

/* A busy server refuses or resets, so a call dials this often, with pauses that double. */
#define DIALS 5
#define FIRST_PAUSE (10 * MILLISECOND)

/* What the socket may bring next. The handshake itself is the engine's. */
enum phase {
	AWAITING_REQ,
	AWAITING_REPLY,
	AWAITING_LOCAL_REPLY, /* nothing: the peer waits for our REP or RTU */
	AWAITING_RTU,
	CONNECTED,
	LINGERING, /* we have ended it, but an RTU may still be on its way */
	CLOSED,
};

struct scm_call {
	struct foreign_call base;
	struct stream *stream; /* NULL between dials, and once closed */
	enum phase phase;
	uint16_t qualifier;
	bool long_header; /* what we send is framed for an old peer */

	/* Only for a call that we placed. */
	struct udapl_msg request;
	uint8_t data[QPLINK_DATA_MAX_UDAPL];
	uint8_t dials;
	bool answered; /* a part of a reply has come */

	/* Only for a call that we accepted. */
	struct address from;
	struct scm_call *prev, *next;
};

static const struct stream_ops stream_ops;

static struct scm_call *call_of(struct foreign_call *base)
{
	return container_of(base, struct scm_call, base);
}

static struct transports *transports_of(const struct scm_call *call)
{
	return call->base.foreign->transport.shared;
}

static void leave_waiting_list(struct scm_call *call)
{
	struct scm *scm = scm_of(&call->base.foreign->transport);

	if (!call->prev)
		return;
	DL_DELETE(scm->awaiting_request, call);
	call->prev = NULL;
	scm->awaiting_request_count--;
}

static void close_socket(struct scm_call *call)
{
	stream_close(call->stream);
	call->stream = NULL;
}

static void release(struct foreign_call *base)
{
	leave_waiting_list(call_of(base));
	close_socket(call_of(base));
	free(call_of(base));
}

static struct scm_call *call_new(struct scm *scm, enum phase phase, uint16_t qualifier)
{
	struct scm_call *call = calloc(1, sizeof(*call));

	if (!call)
		return NULL;
	foreign_call_init(&call->base, &scm->foreign);
	call->phase = phase;
	call->qualifier = qualifier;
	return call;
}

/* uDAPL never reads twice to complete a message, so each goes out in one piece. */
static void transmit(struct scm_call *call, struct udapl_msg udapl)
{
	uint8_t buffer[UDAPL_MSG_MAX];

	if (udapl.op == UDAPL_REQ || udapl.op == UDAPL_REP) {
		const struct address local = stream_local_address(call->stream);

		udapl.daddr = udapl_socket_address(&local);
	}
	udapl.long_header = call->long_header;
	stream_write(call->stream, buffer, udapl_write(UDAPL_SCM, &udapl, buffer));
}

/* Closes the socket and tells the engine, for which @msg is a REJ, DREQ or DREP. */
static void end_call(struct scm_call *call, struct msg *msg)
{
	close_socket(call);
	foreign_call_cancel_timer(&call->base);
	call->phase = CLOSED;
	foreign_call_deliver(&call->base, msg);
}

static void fail(struct scm_call *call, enum qplink_reason reason, const char *cause)
{
	struct msg end =
		foreign_ending(call->phase == CONNECTED ? MSG_DREQ : MSG_REJ, reason, cause);

	end_call(call, &end);
}

static void dial(struct scm_call *call)
{
	struct address server = call->base.host->key.address;

	server.port = udapl_tcp_port(call->qualifier);
	call->dials++;
	call->stream = stream_dial(&transports_of(call)->streams, &server,
				   &(struct dial_origin){ 0 }, &stream_ops, call);
	if (!call->stream)
		foreign_call_start_timer(&call->base, FIRST_PAUSE);
}

static void on_connected(void *arg)
{
	struct scm_call *call = arg;

	transmit(call, call->request);
}

static void fail_after_last_dial(struct scm_call *call, int error)
{
	char cause[MSG_TEXT_MAX];

	if (error == ECONNREFUSED) {
		snprintf(cause, sizeof(cause),
			 "nothing listens on TCP port %u; start the server, or check the qualifier "
			 "and the server's DAPL_SCM_NETDEV",
			 udapl_tcp_port(call->qualifier));
		fail(call, QPLINK_REASON_NO_SERVICE, cause);
	} else if (!error || error == ECONNRESET || error == EPIPE) {
		fail(call, QPLINK_REASON_PEER_DIED, "the server hung up without a whole answer");
	} else {
		const bool ours =
			error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;

		log_info("cannot dial %s for scm: %s",
			 address_text(&call->base.host->key.address).text, strerror(error));
		fail(call, ours ? QPLINK_REASON_NO_RESOURCES : QPLINK_REASON_UNREACHABLE, "");
	}
}

static void dial_failed(struct scm_call *call, int error)
{
	const bool transient = !error || error == ECONNREFUSED || error == ECONNRESET ||
			       error == EPIPE || error == ETIMEDOUT;

	if (!transient || call->answered || call->dials >= DIALS) {
		fail_after_last_dial(call, error);
		return;
	}
	/* A server up to version 7 expects a longer header, and closes without an error. */
	call->long_header = !error && !call->long_header;
	close_socket(call);
	foreign_call_start_timer(&call->base, FIRST_PAUSE << (call->dials - 1));
}

static void on_request(struct scm_call *call, const struct udapl_msg *request)
{
	const struct foreign_host_key from = { .address = call->from };
	struct msg req;
	struct foreign_host *host =
		udapl_admit(call->base.foreign, &from, call->qualifier, request, &req);

	leave_waiting_list(call);
	foreign_call_cancel_timer(&call->base);
	call->long_header = udapl_needs_long_header(request->version);
	if (!host) {
		/* Closing without a refusal would only make the client dial again. */
		transmit(call, udapl_refusal(request));
		foreign_call_free(&call->base);
		return;
	}
	memcpy(req.called, stream_local_address(call->stream).bytes, GID_SIZE);
	call->phase = AWAITING_LOCAL_REPLY;
	foreign_call_present(&call->base, host, &req);
}

static void on_reply(struct scm_call *call, const struct udapl_msg *reply)
{
	struct fault fault;
	struct msg msg;

	if (!reply || reply->op < UDAPL_REP || reply->op > UDAPL_REJ_CM) {
		fail(call, QPLINK_REASON_PROTOCOL_ERROR,
		     "whatever listens on that port does not speak scm, version 6 or later");
	} else if (udapl_to_msg(UDAPL_SCM, reply, &msg, &fault)) {
		fail(call, fault.reason, fault.text);
	} else if (msg.op == MSG_REJ) {
		end_call(call, &msg);
	} else {
		call->phase = AWAITING_LOCAL_REPLY;
		foreign_call_deliver(&call->base, &msg);
	}
}

/* The other side has closed the socket or, if @in_order, has sent its disconnect marker. */
static void on_peer_end(struct scm_call *call, bool in_order)
{
	if (call->phase == LINGERING)
		end_call(call, &(struct msg){ .op = MSG_DREP });
	else if (in_order || call->phase != CONNECTED)
		fail(call, QPLINK_REASON_PEER_CLOSED, "");
	else
		fail(call, QPLINK_REASON_PEER_DIED,
		     "the socket closed without a disconnect; the process or its qplinkd has "
		     "ended, or its QP has failed");
}

static size_t read_request(struct scm_call *call, struct bytes input)
{
	struct udapl_msg udapl;
	size_t used;
	const enum udapl_verdict verdict = udapl_read(UDAPL_SCM, input, &udapl, &used);

	if (verdict == UDAPL_INCOMPLETE)
		return 0;
	/* Whatever follows a request says that the client has given it up. */
	if (verdict == UDAPL_GOOD && udapl.op == UDAPL_REQ && used == input.size) {
		on_request(call, &udapl);
	} else {
		log_info("dropping an scm socket from %s, which brought no valid request",
			 address_text(&call->from).text);
		foreign_call_free(&call->base);
	}
	return input.size;
}

/* Returns how much it has used. */
static size_t take_message(struct scm_call *call, struct bytes input)
{
	struct udapl_msg udapl;
	size_t used;
	const enum udapl_verdict verdict = udapl_read(UDAPL_SCM, input, &udapl, &used);
	const bool good = verdict == UDAPL_GOOD;

	call->answered = true;
	if (verdict == UDAPL_INCOMPLETE &&
	    (call->phase == AWAITING_REPLY || call->phase == AWAITING_RTU))
		return 0;
	if (call->phase == AWAITING_REPLY) {
		on_reply(call, good ? &udapl : NULL);
	} else if (call->phase == AWAITING_RTU && good && udapl.op == UDAPL_RTU) {
		call->phase = CONNECTED;
		foreign_call_deliver(&call->base, &(struct msg){ .op = MSG_RTU });
	} else {
		on_peer_end(call, true);
	}
	return call->stream ? used : input.size;
}

static size_t on_input(void *arg, const uint8_t *data, size_t size)
{
	struct scm_call *call = arg;
	size_t at = 0, used;

	if (call->phase == AWAITING_REQ)
		return read_request(call, (struct bytes){ data, size });
	do {
		used = take_message(call, (struct bytes){ data + at, size - at });
		at += used;
	} while (used && at < size);
	return at;
}

static void on_ended(void *arg, int error)
{
	struct scm_call *call = arg;

	if (call->phase == AWAITING_REQ)
		foreign_call_free(&call->base);
	else if (call->phase == AWAITING_REPLY)
		dial_failed(call, error);
	else
		on_peer_end(call, false);
}

static const struct stream_ops stream_ops = {
	.connected = on_connected,
	.input = on_input,
	.ended = on_ended,
};

/*
 * What the timer means depends on the phase: no request came, the wait after a disconnect has
 * ended, or it is time to dial again.
 */
static void on_timer(struct foreign_call *base)
{
	struct scm_call *call = call_of(base);

	if (call->phase == AWAITING_REQ)
		foreign_call_free(base);
	else if (call->phase != AWAITING_REPLY)
		end_call(call, &(struct msg){ .op = MSG_DREP });
	else if (call->dials < DIALS)
		dial(call);
	else
		fail_after_last_dial(call, ENOMEM);
}

/* If memory is short, the request is dropped and the attempt times out. */
static void place_call(struct peer_link *link, const struct msg *req,
		       const struct udapl_msg *request)
{
	struct fault ignored;
	struct scm_call *call = call_new(scm_of(transport_of(link)), AWAITING_REPLY,
					 udapl_qualifier(req->service, &ignored));

	if (!call || !foreign_call_place(&call->base, foreign_host_of(link), req))
		return;
	call->request = *request;
	call->request.data.data = call->data;
	if (request->data.size)
		memcpy(call->data, request->data.data, request->data.size);
	dial(call);
}

/* scm has no message that confirms an ending, so on_timer() gives the engine its DREP. */
static void send_end(struct scm_call *call, const struct msg *msg, const struct udapl_msg *udapl)
{
	const bool peer_may_be_ready = call->phase == AWAITING_RTU || call->phase == CONNECTED;

	if (call->phase == AWAITING_LOCAL_REPLY && foreign_call_is_incoming(&call->base))
		transmit(call, *udapl);
	/* The peer takes a close without the DREQ marker to mean that the process has died. */
	if (call->phase == AWAITING_RTU ||
	    (peer_may_be_ready && msg->reason != QPLINK_REASON_PEER_DIED))
		transmit(call, (struct udapl_msg){ .op = UDAPL_DREQ });
	/* A client that writes its RTU and then its marker to a closed socket dies of SIGPIPE. */
	if (call->phase == AWAITING_RTU) {
		call->phase = LINGERING;
		foreign_call_start_timer(&call->base,
					 transports_of(call)->settings->network.greeting_timeout);
	} else {
		call->phase = CLOSED;
		close_socket(call);
		foreign_call_start_timer(&call->base, 0);
	}
}

static void scm_send(struct peer_link *link, const struct msg *msg)
{
	struct foreign_call *base = foreign_call_for(link, msg);
	struct udapl_msg udapl;
	struct scm_call *call;

	if (!udapl_from_msg(msg, &udapl))
		return;
	if (!base) {
		if (msg->op == MSG_REQ)
			place_call(link, msg, &udapl);
		return;
	}
	call = call_of(base);
	udapl.rtns = 0;
	if (msg->op == MSG_REJ || msg->op == MSG_DREQ) {
		send_end(call, msg, &udapl);
	} else if (call->phase == AWAITING_LOCAL_REPLY &&
		   (msg->op == MSG_REP || msg->op == MSG_RTU)) {
		call->phase = msg->op == MSG_REP ? AWAITING_RTU : CONNECTED;
		transmit(call, udapl);
	}
}

/* A real client sends its request at once, so past limits.greetings the oldest socket is closed. */
void scm_take_socket(struct scm *scm, int fd, const struct address *from, uint16_t qualifier)
{
	struct transports *shared = scm->foreign.transport.shared;
	struct scm_call *call = call_new(scm, AWAITING_REQ, qualifier);

	if (!call) {
		close(fd);
		return;
	}
	call->from = *from;
	call->from.port = 0;
	call->stream = stream_adopt(&shared->streams, fd, &stream_ops, call);
	if (!call->stream) {
		foreign_call_free(&call->base);
		return;
	}
	while (scm->awaiting_request &&
	       scm->awaiting_request_count >= shared->settings->limits.greetings)
		foreign_call_free(&scm->awaiting_request->base);
	DL_APPEND(scm->awaiting_request, call);
	scm->awaiting_request_count++;
	foreign_call_start_timer(&call->base, shared->settings->network.greeting_timeout);
}

static int scm_complete_address(struct transport *transport, struct address *peer,
				struct fault *fault)
{
	if (peer->kind != ADDRESS_IP || !gid_is_ipv4(peer->bytes))
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "scm needs a host with an IPv4 address");
	if (peer->port)
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "scm's TCP port is the qualifier plus 1000; name the host alone");
	return 0;
}

static int scm_fit_path(struct transport *transport, struct path *path, struct fault *fault)
{
	return path_use_first_gid(path, fault);
}

static struct peer_link *scm_reach(struct transport *transport,
				   const struct connect_request *request, const struct path *path,
				   struct fault *fault)
{
	const struct foreign_host_key key = { .address = *request->called };
	const uint16_t qualifier = udapl_check_request(transport->shared->settings, request, fault);
	const struct foreign_host *host = NULL;

	if (qualifier && !scm_check_port(qualifier, fault))
		host = foreign_host_get(&scm_of(transport)->foreign, &key, fault);
	return host ? host->link : NULL;
}

static void scm_stop(struct transport *transport)
{
	struct scm *scm = scm_of(transport);

	while (scm->awaiting_request)
		foreign_call_free(&scm->awaiting_request->base);
	assert(!scm->awaiting_request_count && !scm->listeners && !scm->foreign.hosts);
}

static const struct transport_ops scm_ops = {
	.stop = scm_stop,
	.complete_address = scm_complete_address,
	.reach = scm_reach,
	.send = scm_send,
	.fit_path = scm_fit_path,
	.listen = scm_listen,
	.unlisten = scm_unlisten,
};

void scm_start(struct scm *scm, struct transports *shared)
{
	const struct foreign_transport foreign = {
		.transport = { .id = QPLINK_TRANSPORT_SCM,
			       .fixed_psn = UDAPL_PSN,
			       .after_restart = RESTART_ENDS,
			       .ops = &scm_ops },
		.link_kind = LINK_STREAM,
		.timer_expired = on_timer,
		.release = release,
	};

	*scm = (struct scm){ .foreign = foreign };
	transports_add(shared, &scm->foreign.transport);
}
