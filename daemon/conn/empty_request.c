// SPDX-License-Identifier: BSD-2-Clause
/* Sends and cancels the requests that only ask whether a peer's daemon can be reached. */
#include "daemon/conn/empty_request.h"

struct conn *empty_request_send(const struct client *client, struct transport *transport,
				const struct resolution *resolution, struct fault *fault)
{
	struct connect_request request = {
		.proposal.end = { .terms.path = resolution->path.local,
				  .terms.defaults = client->clients->settings->qp.defaults,
				  .qp_kind = QP_RC },
		.proposal.process = client->process,
		.uid = client->uid,
		.service = "",
		.called = &resolution->peer,
		.timeout = EMPTY_REQUEST_TIMEOUT,
	};
	struct peer_link *link =
		transport->ops->reach(transport, &request, &resolution->path, fault);

	qp_options_init(&request.proposal.end.options);
	return link ? engine_connect(link, &request, fault) : NULL;
}

void empty_request_cancel(struct conn_holder *holder)
{
	struct conn *conn = holder->conn;

	holder_detach(holder);
	if (conn)
		engine_close(conn, QPLINK_REASON_CLOSED, NULL, (struct bytes){ 0 });
}
