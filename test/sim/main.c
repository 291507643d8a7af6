// SPDX-License-Identifier: BSD-2-Clause
/* The simulation's command line. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "test/sim/sim.h"

#define EXIT_USAGE 2
#define HOSTS_MAX 4000

static const char usage[] =
	"usage: sim [--from SEED] [--handshakes N | --seconds N]   seeds in turn, from 1\n"
	"       sim --seed SEED [--trace]                          one seed\n"
	"       sim --all-to-all HOSTS\n";

/* Seeds beyond the usual ones that reach something rare. A run with no options adds them. */
static const uint64_t rare_seeds[] = {
	4430, /* a peer known only by fabric address says goodbye, and then its host reboots */
	5483, /* a request for the second address of a host that has rebooted */
	1798692133701, /* a call that gave way is accepted, after the other end's has ended */
	1798692138454, /* a host is lost while another of its addresses is being called */
	1798692142894, /* a claim's address has moved, and its host's daemon is frozen */
};

struct options {
	uint64_t seed, handshakes, seconds, hosts;
};

static _Noreturn void refuse(const char *complaint, const char *argument)
{
	if (complaint)
		fprintf(stderr, "sim: %s: %s\n", complaint, argument);
	fputs(usage, stderr);
	exit(EXIT_USAGE);
}

static uint64_t number(uint64_t min, uint64_t max)
{
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(optarg, &end, 10);
	if (!isdigit((unsigned char)*optarg) || *end || errno || value < min || value > max)
		refuse("not a number, or out of range", optarg);
	return value;
}

static struct options parse(int argc, char **argv)
{
	static const struct option known[] = {
		{ "from", required_argument, NULL, 'f' },
		{ "handshakes", required_argument, NULL, 'n' },
		{ "seconds", required_argument, NULL, 'd' },
		{ "seed", required_argument, NULL, 's' },
		{ "trace", no_argument, NULL, 't' },
		{ "all-to-all", required_argument, NULL, 'a' },
		{ 0 },
	};
	struct options options = { .seed = 1, .handshakes = 100000 };
	int option;

	while ((option = getopt_long(argc, argv, "", known, NULL)) != -1) {
		if (option == 'f' || option == 's')
			options.seed = number(0, UINT64_MAX);
		else if (option == 'n')
			options.handshakes = number(1, UINT64_MAX);
		else if (option == 'd')
			options.seconds = number(1, INT32_MAX);
		else if (option == 'a')
			options.hosts = number(2, HOSTS_MAX);
		else if (option == 't')
			world.tracing = true;
		else
			refuse(NULL, NULL);
		if (option == 's' || option == 'd')
			options.handshakes = 0;
	}
	if (optind < argc)
		refuse("unexpected argument", argv[optind]);
	return options;
}

static void report(uint64_t first_seed, uint64_t last_seed)
{
	printf("seeds %" PRIu64 " to %" PRIu64 ": %" PRIu64 " steps, %" PRIu64
	       " handshakes, %" PRIu64 " connected\n",
	       first_seed, last_seed, totals.steps, totals.attempts, totals.connected);
	printf("%" PRIu64 " messages, %" PRIu64 " resent, %" PRIu64 " dials, %" PRIu64
	       " claims, %" PRIu64 " orphans\n",
	       totals.messages, totals.resent, totals.dials, totals.claims, totals.orphans);
	printf("%" PRIu64 " addresses moved, %" PRIu64 " paths found dead, %" PRIu64 " OFFERs\n",
	       totals.moves, totals.dead_paths, totals.offers);
	printf("%" PRIu64 " control messages, %" PRIu64 " closes in order\n", totals.controls,
	       totals.finishes);
	printf("%" PRIu64 " groups ready, %" PRIu64 " calls refused for their key\n", totals.groups,
	       totals.crossings);
	for (enum qplink_reason reason = 0; reason < REASON_COUNT; reason++)
		if (totals.reasons[reason])
			printf("%10" PRIu64 " %s\n", totals.reasons[reason], reason_name(reason));
}

/* So that a crash names its seed too. */
static void on_crash(int number)
{
	// NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): the process is ending anyway
	check_failed("nothing crashes", "a fatal signal");
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>

static void on_sanitizer_report(void)
{
	on_crash(SIGABRT);
}

static void catch_crashes(void)
{
	__sanitizer_set_death_callback(on_sanitizer_report);
}
#else
static void catch_crashes(void)
{
	signal(SIGSEGV, on_crash);
	signal(SIGABRT, on_crash);
}
#endif

int main(int argc, char **argv)
{
	const struct options options = parse(argc, argv);
	const time_t until = time(NULL) + (time_t)options.seconds;
	uint64_t seed = options.seed;

	catch_crashes();
	if (options.hosts) {
		run_all_to_all(seed, (uint32_t)options.hosts);
		return EXIT_SUCCESS;
	}
	do
		run_chaos(seed++);
	while (totals.attempts < options.handshakes || time(NULL) < until);
	report(options.seed, seed - 1);
	for (size_t i = 0; argc == 1 && i < sizeof(rare_seeds) / sizeof(rare_seeds[0]); i++)
		run_chaos(rare_seeds[i]);
	return EXIT_SUCCESS;
}
