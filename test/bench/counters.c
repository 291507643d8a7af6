// SPDX-License-Identifier: BSD-2-Clause
/* Counts with the kernel's tracepoints, and with Soft-RoCE's own counter. */
#include "test/bench/counters.h"

#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/bench/rig.h"

#define TRACEPOINT(name) "/sys/kernel/tracing/events/" name "/id"

/* Soft-RoCE hands a packet for its own host straight back, past the network device. */
#define RDMA_PACKETS "/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"

enum { WAKE_UPS, SYSTEM_CALLS, IP_PACKETS, TRACEPOINTS };

static int counters[TRACEPOINTS];
static uint64_t rdma_packets_before;

static uint64_t read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	char line[32];

	if (!file || !fgets(line, sizeof(line), file))
		err(1, "%s", path);
	fclose(file);
	return strtoull(line, NULL, 10);
}

void counters_start(void)
{
	static const char *const ids[] = {
		[WAKE_UPS] = TRACEPOINT("sched/sched_wakeup"),
		[SYSTEM_CALLS] = TRACEPOINT("raw_syscalls/sys_enter"),
		[IP_PACKETS] = TRACEPOINT("net/net_dev_xmit"),
	};

	rdma_packets_before = read_number(RDMA_PACKETS);
	for (int i = 0; i < TRACEPOINTS; i++) {
		struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
						.size = sizeof(attr),
						.config = read_number(ids[i]) };

		counters[i] = (int)syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);
		must(counters[i] >= 0);
	}
}

void counters_report(int connections)
{
	uint64_t counts[TRACEPOINTS];

	for (int i = 0; i < TRACEPOINTS; i++)
		must(read(counters[i], &counts[i], sizeof(counts[i])) == sizeof(counts[i]));
	counts[IP_PACKETS] += read_number(RDMA_PACKETS) - rdma_packets_before;
	printf("{\"event\":\"counts\",\"wake_ups\":%.2f,\"system_calls\":%.2f,\"packets\":%.2f}\n",
	       (double)counts[WAKE_UPS] / connections, (double)counts[SYSTEM_CALLS] / connections,
	       (double)counts[IP_PACKETS] / connections);
}
