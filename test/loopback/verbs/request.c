// SPDX-License-Identifier: BSD-2-Clause
/* Carries requests to the model, and reads the fields of its replies. */
#include "test/loopback/verbs/request.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

__attribute__((format(printf, 2, 0))) static void text_vadd(struct text *text, const char *format,
							    va_list arguments)
{
	text->length += (size_t)vsnprintf(text->bytes + text->length, TEXT_MAX - text->length,
					  format, arguments);
	if (text->length >= TEXT_MAX) {
		fputs("model verbs: a request is too long\n", stderr);
		abort();
	}
}

void text_add(struct text *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_vadd(text, format, arguments);
	va_end(arguments);
}

void text_start(struct text *text, const char *operation)
{
	text->length = 0;
	text_add(text, "%s", operation);
}

void text_add_address(struct text *text, const struct ibv_ah_attr *address)
{
	const struct ibv_global_route *grh = &address->grh;

	text_add(text,
		 " dlid=%u sl=%u src_path_bits=%u static_rate=%u is_global=%u av_port=%u"
		 " dgid=0x%016" PRIx64 "%016" PRIx64
		 " sgid_index=%u hop_limit=%u traffic_class=%u flow_label=%u",
		 address->dlid, address->sl, address->src_path_bits, address->static_rate,
		 address->is_global, address->port_num, be64toh(grh->dgid.global.subnet_prefix),
		 be64toh(grh->dgid.global.interface_id), grh->sgid_index, grh->hop_limit,
		 grh->traffic_class, grh->flow_label);
}

static int send_with_descriptors(int fd, struct text *text, const int *descriptors, size_t count)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))] = { 0 };
	struct iovec piece = { text->bytes, text->length };
	struct msghdr message = {
		.msg_iov = &piece,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = CMSG_SPACE(count * sizeof(int)),
	};
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	header->cmsg_len = CMSG_LEN(count * sizeof(int));
	memcpy(CMSG_DATA(header), descriptors, count * sizeof(int));
	return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)) < 0 ? EIO : 0;
}

int request_send(int context_fd, struct text *text, int passed)
{
	ssize_t size = 0;
	int ends[2];
	int error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return errno;
	error = send_with_descriptors(context_fd, text, (int[]){ ends[1], passed },
				      passed < 0 ? 1 : 2);
	close(ends[1]);
	if (!error)
		size = TEMP_FAILURE_RETRY(recv(ends[0], text->bytes, TEXT_MAX - 1, 0));
	close(ends[0]);
	if (size <= 0)
		return EIO;
	text->bytes[size] = '\0';
	return (int)row_number(text->bytes, "error");
}

int request(const struct ibv_context *context, struct text *reply, const char *format, ...)
{
	struct text unread;
	struct text *text = reply ? reply : &unread;
	va_list arguments;

	text->length = 0;
	va_start(arguments, format);
	text_vadd(text, format, arguments);
	va_end(arguments);
	return request_send(context->cmd_fd, text, -1);
}

static const char *row_value(const char *row, const char *key)
{
	const size_t length = strlen(key);

	while (*row && *row != '\n') {
		if (!strncmp(row, key, length) && row[length] == '=')
			return row + length + 1;
		row += strcspn(row, " \n");
		row += *row == ' ';
	}
	return "";
}

uint64_t row_number(const char *row, const char *key)
{
	return strtoull(row_value(row, key), NULL, 0);
}

void row_string(const char *row, const char *key, char *value, size_t size)
{
	const char *text = row_value(row, key);

	snprintf(value, size, "%.*s", (int)strcspn(text, " \n"), text);
}

/* A GID is two numbers with a colon between them. */
void row_gid(const char *row, const char *key, union ibv_gid *gid)
{
	char *end;

	gid->global.subnet_prefix = htobe64(strtoull(row_value(row, key), &end, 0));
	gid->global.interface_id = *end == ':' ? htobe64(strtoull(end + 1, NULL, 0)) : 0;
}

const char *row_next(const char *row)
{
	const char *end = strchr(row, '\n');

	return end ? end + 1 : NULL;
}

void *creation_failed(void *object, int error)
{
	free(object);
	errno = error;
	return NULL;
}

void wait_for_acks(pthread_mutex_t *mutex, pthread_cond_t *cond, const uint32_t *acknowledged,
		   uint64_t reported)
{
	pthread_mutex_lock(mutex);
	while (*acknowledged < reported)
		pthread_cond_wait(cond, mutex);
	pthread_mutex_unlock(mutex);
}

void add_acks(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged, uint32_t count)
{
	pthread_mutex_lock(mutex);
	*acknowledged += count;
	pthread_cond_signal(cond);
	pthread_mutex_unlock(mutex);
}
