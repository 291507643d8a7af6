// SPDX-License-Identifier: BSD-2-Clause
/*
 * Event channels. The descriptor is one end of a socket pair that holds one byte while events wait.
 * Unlike an eventfd, it lets readers block without taking the byte, and lets the last of them take
 * it without blocking, whatever the program has done with O_NONBLOCK.
 */
#include "lib/rdmacm/channel.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "lib/rdmacm/exports.h"

static struct cm_channel *channels; /* those that the program has not destroyed */
static struct cm_channel *to_wake;

static int open_pair(int fds[2])
{
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) ? -errno : 0;
}

/* A forked child shares the pair with its parent, until it has put one of its own in that place. */
static bool make_own(struct cm_channel *channel)
{
	int fds[2];

	if (channel->generation == process_generation())
		return true;
	if (open_pair(fds))
		return false;
	fcntl(fds[0], F_SETFL, fcntl(channel->cm.fd, F_GETFL));
	dup3(fds[0], channel->cm.fd, O_CLOEXEC);
	close(fds[0]);
	close(channel->wake_fd);
	channel->wake_fd = fds[1];
	channel->readable = false;
	channel->generation = process_generation();
	return true;
}

static void update_descriptor(struct cm_channel *channel)
{
	const bool readable = channel->events != NULL;
	char byte = 0;

	if (!make_own(channel) || readable == channel->readable)
		return;
	channel->readable = readable;
	if (readable)
		send(channel->wake_fd, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	else
		recv(channel->cm.fd, &byte, 1, MSG_DONTWAIT);
}

static void forget_wake(struct cm_channel *channel)
{
	if (channel->wake_prev)
		DL_DELETE2(to_wake, channel, wake_prev, wake_next);
	channel->wake_prev = NULL;
}

void channel_get(struct cm_channel *channel)
{
	channel->refs++;
	make_own(channel);
}

void channel_put(struct cm_channel *channel)
{
	if (--channel->refs)
		return;
	forget_wake(channel);
	close(channel->cm.fd);
	close(channel->wake_fd);
	free(channel);
}

int channel_new(struct cm_channel **result)
{
	struct cm_channel *channel = malloc(sizeof(*channel));
	int fds[2];
	const int error = channel ? open_pair(fds) : -ENOMEM;

	if (error) {
		free(channel);
		return error;
	}
	*channel = (struct cm_channel){
		.cm.fd = fds[0],
		.wake_fd = fds[1],
		.generation = process_generation(),
		.refs = 1,
		.address = channel,
	};
	HASH_ADD_PTR(channels, address, channel);
	if (!channel->hh.tbl) {
		channel_put(channel);
		return -ENOMEM;
	}
	*result = channel;
	return 0;
}

void channel_destroy(struct cm_channel *channel)
{
	HASH_DELETE(hh, channels, channel);
	channel_put(channel);
}

struct cm_channel *channel_find(const struct rdma_event_channel *address)
{
	struct cm_channel *channel;

	HASH_FIND_PTR(channels, &address, channel);
	return channel;
}

void channel_append(struct cm_channel *channel, struct event *event)
{
	DL_APPEND(channel->events, event);
	if (!channel->wake_prev)
		DL_APPEND2(to_wake, channel, wake_prev, wake_next);
}

void channel_remove(struct cm_channel *channel, struct event *event)
{
	DL_DELETE(channel->events, event);
	update_descriptor(channel);
}

void channels_wake(void)
{
	while (to_wake) {
		update_descriptor(to_wake);
		forget_wake(to_wake);
	}
}

static void stop_waiting(void *channel)
{
	process_lock();
	channel_put(channel);
	process_unlock();
}

int channel_wait(struct cm_channel *channel)
{
	volatile int error;
	char byte;

	channel_get(channel);
	process_unlock();
	pthread_cleanup_push(stop_waiting, channel);
	error = recv(channel->cm.fd, &byte, 1, MSG_PEEK) < 0 ? -errno : 0;
	pthread_cleanup_pop(false);
	process_lock();
	channel_put(channel);
	return error;
}

struct rdma_event_channel *our_create_event_channel(void)
{
	struct cm_channel *channel = NULL;
	int error;

	process_lock();
	error = process_open();
	if (!error)
		error = channel_new(&channel);
	process_unlock();
	return to_errno(error) ? NULL : &channel->cm;
}

void our_destroy_event_channel(struct rdma_event_channel *cm)
{
	struct cm_channel *channel;

	process_lock();
	channel = channel_find(cm);
	if (channel)
		channel_destroy(channel);
	process_unlock();
}
