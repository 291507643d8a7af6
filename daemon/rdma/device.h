/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The host's RDMA devices and their ports, kept up to date as they come, change and go.
 *
 *   Object      What it is                                      Owner
 *   devices     The list of devices, with the route cache       The daemon
 *   device      One adapter, with its ports                     The list, and each reference
 *   path        A choice of port and GID (path/)                Plain data
 *   path_records  What a port's subnet administrator said (sa/)  Its port
 *   verbs_file  A descriptor that a client has lent (mover/)    Each reference
 *   service_qp  A UD QP for the daemon's datagrams              Its transport
 *
 * Every function in daemon/rdma is for the loop's thread, and leaves calls that can block to the
 * workers; only opening a device does not. To stop: close the service QPs, put the verbs files, and
 * call devices_free(), loop_destroy() and mover_free(), in this order.
 */
#ifndef DAEMON_RDMA_DEVICE_H
#define DAEMON_RDMA_DEVICE_H

#include "daemon/base/loop.h"
#include "daemon/rdma/depth_pool.h"
#include "proto/base/timing.h"
#include "proto/qp/negotiate.h"

#include <infiniband/verbs.h>
#include <sys/types.h>

struct devices;

struct gid_entry {
	uint8_t gid[GID_SIZE];
	uint32_t ifindex; /* 0 on InfiniBand */
	uint8_t index;
	uint8_t fabric; /* enum fabric_kind */
	uint8_t mtu;	/* enum mtu_code: what its interface has room for; 0 if unknown */
};

/* An address of an IPoIB interface, with IPv4 mapped, and that interface's partition. */
struct ipoib_address {
	uint8_t ip[GID_SIZE];
	uint16_t pkey; /* 0 if unknown */
};

struct ipoib_table {
	struct ipoib_address *addresses;
	size_t count;
};

/* For others to read only. The tables may be replaced by any call that is given the port. */
struct port {
	struct device *device;
	uint8_t number;
	enum ibv_port_state state; /* DOWN, with empty tables, once the device is removed */
	bool is_ethernet;
	uint8_t mtu; /* enum mtu_code: the active one */
	uint16_t lid;
	uint32_t flags;		/* enum port_flag */
	struct gid_entry *gids; /* by rising index, without the empty slots */
	size_t gid_count;
	uint16_t *pkeys;
	size_t pkey_count;
	struct ipoib_table ipoib;
	uint32_t gid_generation; /* changes whenever @gids does */

	/* The rest is private to daemon/rdma. */
	uint32_t gid_slots;
	uint16_t sm_lid;
	uint8_t sm_sl;
	struct path_records *records; /* NULL until one is asked for */
	unsigned int stale_parts;     /* enum port_part: what the next read must cover */
	struct loop_timer retry;      /* it runs after a read has failed */
	bool is_being_read;
	bool gids_are_stale;
	uint8_t confirmed_index; /* the GID that the kernel last confirmed */
	usec_t confirmed_at;	 /* the time of the pass in which it did so */
};

/* For others to read only. A pointer to it or to a port is good until the loop runs again. */
struct device {
	struct device *next; /* in order of name */
	char name[QPLINK_DEVICE_MAX + 1];
	int open_error; /* above 0: why it could not be opened; it then has no ports */
	enum ibv_transport_type transport;
	bool removed;
	uint8_t max_rd_in;
	uint8_t max_rd_out;
	uint32_t total_rd_in; /* for all QPs together; 0 if the driver states none */
	struct depth_pool rd_in_pool;
	bool has_warned_of_drive;
	bool moves_quickly; /* its last accepted QP reached RTS too soon for an OFFER to help */
	bool may_have_killed_qps; /* it has changed, and its QPs' states have not been read since */
	uint32_t driver_id; /* enum rdma_driver_id; 0 if the kernel takes no commands by ioctl */
	uint64_t node_guid; /* in network order */
	dev_t node;	    /* the number of its character device */
	uint8_t port_count;
	struct port *ports; /* port N is ports[N - 1] */

	/* Private to daemon/rdma. */
	struct devices *devices;
	uint32_t serial;
	struct ibv_context *context;
	struct event *async_event;
	char node_name[IBV_SYSFS_NAME_MAX];
	ino_t node_inode;
	unsigned int references, context_users;
	bool changed;
};

enum device_change {
	DEVICE_ADDED,
	DEVICE_CHANGED, /* a port's state, MTU, LID, GIDs, P_Keys or IPoIB addresses */
	DEVICE_REMOVED, /* the kernel now waits for its service QPs and verbs files to be closed */
	DEVICE_FAILED_OVER, /* a bond that has one of its GIDs has changed its active link */
};

/* Called from the loop, never from inside another call, and only for devices that are open. */
typedef void device_change_fn(void *arg, struct device *device, enum device_change change);

/* Reads the devices there are, if any, without calling back for them. NULL, with errno set. */
struct devices *devices_new(struct loop *loop, device_change_fn *changed, void *arg);
void devices_free(struct devices *devices);

/* Has @changed called, with the same argument, whenever devices_have_address() may have changed. */
void devices_watch_routes(struct devices *devices, void (*changed)(void *arg));

/* Each returns NULL if there is none. */
struct device *devices_first(const struct devices *devices);
struct device *devices_find(const struct devices *devices, const char *name);
struct port *device_port(const struct device *device, unsigned int number);

/* A number for a port that may be kept past its removal, after which devices_port() gives NULL. */
uint32_t port_id(const struct port *port);
struct port *devices_port(const struct devices *devices, uint32_t id);

/* The node GUID of the first device that has one, or 0. */
uint64_t devices_hardware(const struct devices *devices);

/* Whether an IP address belongs to this host, and to the daemon's network namespace. */
bool devices_have_address(const struct devices *devices, const uint8_t ip[GID_SIZE]);

/* A reference keeps the memory, not the device: it never delays a removal. put takes NULL. */
struct device *device_get(struct device *device);
void device_put(struct device *device);
struct port *port_get(struct port *port);
void port_put(struct port *port);

/* The deepest that one QP may go, from the limit that a device reports. */
uint8_t device_depth_limit(int reported);

/* Whether it is InfiniBand or RoCE. Any other device is listed, but never chosen. */
static inline bool device_is_supported(const struct device *device)
{
	return device->transport == IBV_TRANSPORT_IB;
}

/* Active, and on a supported device. */
bool port_is_usable(const struct port *port);

/* The largest path MTU, as an enum mtu_code, that an Ethernet interface has room for. */
uint8_t roce_mtu_within(uint32_t interface_mtu);

/* The MTU of packets from this GID: the port's, unless the GID's own interface has less room. */
uint8_t port_gid_mtu(const struct port *port, const uint8_t gid[GID_SIZE]);

/* The entry of the port's table that has this address, or NULL. An @index below 0 means any. */
const struct gid_entry *port_entry(const struct port *port, const struct port_address *address,
				   int index);

/* Finds a P_Key by value, preferring full membership. 0 stands for the port's first. */
int port_find_pkey(const struct port *port, uint16_t pkey, uint16_t *index, struct fault *fault);

/*
 * The index that a GID (with its fabric) has now, confirmed by the kernel once in each pass of
 * the loop. Call it just before RTR. Fails if the GID or the device has gone. On entry @index
 * is a hint, which decides between equal GIDs on several interfaces.
 */
int port_find_gid(struct port *port, const struct port_address *address, uint8_t *index,
		  struct fault *fault);

/* For the rest of daemon/rdma. A hold keeps the context open, even after a removal. */
struct ibv_context *device_hold_context(struct device *device);
void device_release_context(struct device *device);
struct routes *devices_routes(const struct devices *devices);

#endif
