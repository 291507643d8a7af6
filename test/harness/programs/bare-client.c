// SPDX-License-Identifier: BSD-2-Clause
/*
 * A client without the library, so that tests can say to the daemon what the library never would.
 * A line of input is "DESCRIPTORS PACKET": a letter for each descriptor to attach ([p]ipe, [f]ile,
 * [n]ull device, this [s]ocket, or "-" for none), and hex. Each packet that comes is a line of hex.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <qplink/types.h>

enum { PACKET_MAX = 32768, DESCRIPTORS_MAX = 16 };

static int server;

static void *print_packets(void *unused)
{
	static uint8_t packet[PACKET_MAX];
	ssize_t size;

	while ((size = recv(server, packet, sizeof(packet), 0)) > 0) {
		for (ssize_t i = 0; i < size; i++)
			printf("%02x", packet[i]);
		putchar('\n');
		fflush(stdout);
	}
	exit(EXIT_SUCCESS);
}

static int descriptor(char kind)
{
	int ends[2];

	if (kind == 'p')
		return pipe(ends) ? -1 : ends[0];
	if (kind == 's')
		return server;
	return open(kind == 'f' ? "/etc/passwd" : "/dev/null", O_RDONLY);
}

static void send_packet(const char *kinds, const char *hex)
{
	static uint8_t packet[PACKET_MAX];
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
	} control = { 0 };
	const size_t count = *kinds == '-' ? 0 : strnlen(kinds, DESCRIPTORS_MAX);
	struct iovec vector = { packet, strnlen(hex, 2 * sizeof(packet)) / 2 };
	const struct msghdr message = {
		.msg_iov = &vector,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0,
	};

	control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	for (size_t i = 0; i < count; i++)
		memcpy(CMSG_DATA(&control.header) + i * sizeof(int), &(int){ descriptor(kinds[i]) },
		       sizeof(int));
	for (size_t i = 0; i < vector.iov_len; i++)
		packet[i] = (uint8_t)strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	if (sendmsg(server, &message, 0) < 0)
		err(EXIT_FAILURE, "sendmsg");
}

int main(void)
{
	const struct sockaddr_un address = { AF_UNIX, QPLINK_DEFAULT_SOCKET };
	static char line[2 * PACKET_MAX + DESCRIPTORS_MAX + 3];
	pthread_t printer;

	server = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	if (server < 0 || connect(server, (const struct sockaddr *)&address, sizeof(address)) ||
	    pthread_create(&printer, NULL, print_packets, NULL))
		err(EXIT_FAILURE, "connect");
	while (fgets(line, sizeof(line), stdin)) {
		char *hex = line;
		const char *kinds = strsep(&hex, " ");

		send_packet(kinds, hex ?: "");
	}
	return EXIT_SUCCESS;
}
