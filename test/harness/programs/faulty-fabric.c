// SPDX-License-Identifier: BSD-2-Clause
/*
 * A preload for qplinkd that spoils its datagrams as a hostile fabric might, after they are tagged.
 * The first letter in the file $FAULTY_FABRIC says how: [r]epeat, [a]lter or [s]trip the tag.
 * Altering packets on the wire would not do, since Soft-RoCE's own checksum drops those.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <unistd.h>

enum { TAGGED_AT = 5, LENGTH_AT = 6, TAG_SIZE = 16 };

static int (*real_post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static char current_fault(void)
{
	const int fd = open(getenv("FAULTY_FABRIC") ?: "", O_RDONLY | O_CLOEXEC);
	char fault = 0;

	if (fd >= 0) {
		(void)!read(fd, &fault, 1);
		close(fd);
	}
	return fault;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
	struct ibv_sge *piece = request->sg_list;
	uint8_t *bytes = (uint8_t *)(uintptr_t)piece->addr;
	struct ibv_send_wr copy = *request;

	switch (request->num_sge && bytes[TAGGED_AT] ? current_fault() : 0) {
	case 'r':
		copy.send_flags = 0;
		real_post_send(qp, &copy, bad);
		break;
	case 'a':
		bytes[piece->length - TAG_SIZE - 1] ^= 1;
		break;
	case 's':
		piece->length -= TAG_SIZE;
		bytes[TAGGED_AT] = 0;
		bytes[LENGTH_AT] = (uint8_t)(piece->length >> 8);
		bytes[LENGTH_AT + 1] = (uint8_t)piece->length;
		break;
	default:
		break;
	}
	return real_post_send(qp, request, bad);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	__typeof__(&ibv_open_device) real = dlsym(RTLD_NEXT, "ibv_open_device");
	struct ibv_context *context = real(device);

	if (context) {
		real_post_send = context->ops.post_send;
		context->ops.post_send = post_send;
	}
	return context;
}
