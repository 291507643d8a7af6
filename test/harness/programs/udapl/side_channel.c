// SPDX-License-Identifier: BSD-2-Clause
/*
 * The TCP connection that comes before dtest and dtestcm. The server writes one record: LID,
 * service QP, QP type, IPv4 address and provider. Numbers are network-order bytes, printed as
 * if they were in host order.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/harness/programs/udapl/partner.h"

#define PORT 15828
#define RECORD_SIZE 128

/* Reads a number, and steps over the separator that follows it. */
static uint32_t take_number(const char **text, int base)
{
	char *end;
	const unsigned long number = strtoul(*text, &end, base);

	if (end == *text)
		errx(1, "no number at \"%s\"", *text);
	*text = *end ? end + 1 : end;
	return (uint32_t)number;
}

static void describe_ucm(const struct partner *partner, char record[RECORD_SIZE])
{
	const struct qplink_field *fields;
	struct qplink_query *query;
	size_t count;

	check(qplink_query(partner->context, "devices", NULL, NULL, &query));
	check(qplink_query_next(query, &fields, &count, TIMEOUT_MS));
	for (size_t i = 0; i < count; i++) {
		if (!strcmp(fields[i].key, "ucm_address")) {
			const char *text = fields[i].text + strlen("lid/");
			const uint16_t lid = (uint16_t)take_number(&text, 10);

			snprintf(record, RECORD_SIZE, "%04x:%08x:00000004:00000000:rxe-ucm",
				 htons(lid), htonl(take_number(&text, 10)));
		}
	}
	if (!record[0])
		errx(1, "the daemon has no ucm address");
	qplink_query_close(query);
}

void announce_server(const struct partner *partner)
{
	struct sockaddr_in local = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	const int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
	socklen_t size = sizeof(local);
	char record[RECORD_SIZE] = "";
	int fd;

	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, (struct sockaddr *)&local, size) || listen(listener, 1))
		err(1, "cannot listen for the side channel");
	puts("{\"event\": \"listening\"}");
	fd = accept(listener, NULL, NULL);
	if (fd < 0 || getsockname(fd, (struct sockaddr *)&local, &size))
		err(1, "cannot accept the side channel");
	if (partner->transport == QPLINK_TRANSPORT_UCM)
		describe_ucm(partner, record);
	else
		snprintf(record, sizeof(record), "0000:00000000:00000000:%08x:rxe-scm",
			 local.sin_addr.s_addr);
	if (write(fd, record, sizeof(record)) != sizeof(record))
		err(1, "cannot write to the side channel");
	close(fd);
	close(listener);
}

void find_server(struct partner *partner, const char *host)
{
	struct sockaddr_in server = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	char record[RECORD_SIZE + 1] = "";
	const char *text = record;
	uint32_t lid, qpn;

	if (fd < 0 || inet_pton(AF_INET, host, &server.sin_addr) != 1 ||
	    connect(fd, (struct sockaddr *)&server, sizeof(server)) ||
	    recv(fd, record, RECORD_SIZE, MSG_WAITALL) != RECORD_SIZE)
		err(1, "cannot read the side channel of %s", host);
	close(fd);
	lid = ntohs((uint16_t)take_number(&text, 16));
	qpn = ntohl(take_number(&text, 16));
	take_number(&text, 16);
	server.sin_addr.s_addr = take_number(&text, 16);
	if (server.sin_addr.s_addr)
		inet_ntop(AF_INET, &server.sin_addr, partner->server, sizeof(partner->server));
	else
		snprintf(partner->server, sizeof(partner->server), "lid/%u/%u", lid, qpn);
}
