// SPDX-License-Identifier: BSD-2-Clause
/* qplinkd as a process: its command line, event loop and signals. */
#include "daemon/config/settings.h"
#include "daemon/daemon.h"
#include "daemon/base/log.h"
#include "daemon/base/log_output.h"
#include "daemon/base/loop.h"
#include "daemon/base/notify.h"
#include "daemon/security/keyring.h"

#include <event2/event.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#define DEFAULT_FILE SYSCONFDIR "/qplink/qplinkd.conf"
#define EXIT_USAGE 2
#define TICK_INTERVAL (5 * SECOND)

enum command {
	COMMAND_SERVE,
	COMMAND_CHECK,
	COMMAND_HELP,
	COMMAND_VERSION,
	COMMAND_INVALID,
};

enum { ON_SIGTERM, ON_SIGINT, ON_SIGHUP, ON_TICK, EVENT_COUNT };

struct process {
	struct settings_sources sources;
	struct event_base *base;
	struct event *events[EVENT_COUNT];
	struct daemon *daemon;
	bool reload_failed;
};

static const char usage[] =
	"Usage: qplinkd [-c FILE] [-o SECTION.KEY=VALUE]... [-n]\n"
	"Connect this host's RDMA queue pairs. Runs in the foreground.\n"
	"\n"
	"  -c, --config FILE               read FILE, then FILE.d/*.conf; the default\n"
	"                                  is " DEFAULT_FILE ", if it exists\n"
	"  -o, --option SECTION.KEY=VALUE  override a setting\n"
	"  -n, --check                     check and print the settings, then exit\n"
	"  -h, --help                      print this text\n"
	"  -V, --version                   print the version\n"
	"\n"
	"SIGHUP reloads the settings. See qplinkd(8) and qplinkd.conf(5).\n";

/* @options has room for every argument. */
static enum command parse_arguments(int argc, char **argv, struct settings_sources *sources,
				    const char **options)
{
	static const struct option known[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "option", required_argument, NULL, 'o' },
		{ "check", no_argument, NULL, 'n' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ NULL, 0, NULL, 0 },
	};
	enum command command = COMMAND_SERVE;
	int letter;

	*sources = (struct settings_sources){ DEFAULT_FILE, true, options, 0 };
	while ((letter = getopt_long(argc, argv, "c:o:nhV", known, NULL)) != -1) {
		switch (letter) {
		case 'c':
			if (!sources->file_optional) {
				fputs("qplinkd: -c can be given only once\n", stderr);
				return COMMAND_INVALID;
			}
			sources->file = optarg;
			sources->file_optional = false;
			break;
		case 'o':
			options[sources->option_count++] = optarg;
			break;
		case 'n':
			command = COMMAND_CHECK;
			break;
		case 'h':
			return COMMAND_HELP;
		case 'V':
			return COMMAND_VERSION;
		default:
			return COMMAND_INVALID;
		}
	}
	if (optind == argc)
		return command;
	fprintf(stderr, "qplinkd: unexpected argument '%s'\n", argv[optind]);
	return COMMAND_INVALID;
}

static void report_status(const struct process *process)
{
	char status[256] = "";

	if (process->reload_failed)
		snprintf(status, sizeof(status), "The last reload failed (see the log); ");
	daemon_status(process->daemon, status + strlen(status), sizeof(status) - strlen(status));
	text_make_printable(status);
	notify_alive(status);
}

/* Runs in the loop, so that the watchdog notices when the loop is stuck. */
static void on_tick(evutil_socket_t fd, short what, void *context)
{
	report_status(context);
	log_report_suppressed();
}

static bool reload(struct process *process)
{
	struct settings_error error;
	struct settings *fresh = settings_load(&process->sources, &error);
	bool reloaded;

	if (!fresh) {
		log_error("%s", error.text);
		return false;
	}
	reloaded = daemon_reload(process->daemon, fresh);
	if (reloaded)
		log_set_level(fresh->daemon.log_level);
	free(fresh);
	return reloaded;
}

static void on_hangup(evutil_socket_t number, short what, void *context)
{
	struct process *process = context;

	notify_reloading();
	process->reload_failed = !reload(process);
	if (process->reload_failed)
		log_write(NULL, LEVEL_ERROR, "reload failed; the settings stay as they were");
	else
		log_write(NULL, LEVEL_INFO, "settings reloaded");
	/* Files and account look-ups can be slow, and new timers start from the cached time. */
	event_base_update_cache_time(process->base);
	report_status(process);
	notify_ready();
}

static void on_stop(evutil_socket_t number, short what, void *context)
{
	const struct process *process = context;

	log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
	event_base_loopbreak(process->base);
}

static void on_libevent_log(int severity, const char *message)
{
	if (severity >= EVENT_LOG_WARN)
		log_warn("libevent: %s", message);
}

static struct event_base *new_base(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base;

	if (!config)
		return NULL;
	/* Workers never call libevent. */
	event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK);
	base = event_base_new_with_config(config);
	event_config_free(config);
	return base;
}

static bool open_loop(struct process *process)
{
	struct event **events = process->events;

	event_set_log_callback(on_libevent_log);
	process->base = new_base();
	if (!process->base)
		return false;
	events[ON_SIGTERM] = evsignal_new(process->base, SIGTERM, on_stop, process);
	events[ON_SIGINT] = evsignal_new(process->base, SIGINT, on_stop, process);
	events[ON_SIGHUP] = evsignal_new(process->base, SIGHUP, on_hangup, process);
	events[ON_TICK] = evtimer_new(process->base, on_tick, process);
	for (int i = 0; i < EVENT_COUNT; i++)
		if (!events[i] || (i != ON_TICK && evsignal_add(events[i], NULL)))
			return false;
	return true;
}

/* The tick runs only while systemd or the log needs it, so an idle daemon need not wake. */
static bool run_loop(const struct process *process)
{
	const struct timeval interval = to_timeval(MIN(notify_interval(), TICK_INTERVAL));
	const bool supervised = notify_is_heard();
	struct event *tick = process->events[ON_TICK];

	do {
		if ((supervised || log_has_suppressed()) && !evtimer_pending(tick, NULL))
			evtimer_add(tick, &interval);
		if (event_base_loop(process->base, EVLOOP_ONCE))
			return false;
	} while (!event_base_got_break(process->base));
	return true;
}

static void close_loop(struct process *process)
{
	for (int i = 0; i < EVENT_COUNT; i++)
		if (process->events[i])
			event_free(process->events[i]);
	if (process->base)
		event_base_free(process->base);
	libevent_global_shutdown();
}

/* Each client and peer takes a descriptor, and the usual soft limit is only 1024. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit))
		log_warn("cannot raise the limit on open files: %m");
}

static bool run_daemon(struct process *process, const struct settings *settings)
{
	bool ok;

	process->daemon = daemon_start(process->base, settings);
	if (!process->daemon)
		return false;
	/* Scripts wait for this line, so it is written at every log level. */
	log_write(NULL, LEVEL_INFO, "version " PACKAGE_VERSION " ready on port %u and %s",
		  settings->network.port, settings->daemon.socket);
	report_status(process);
	notify_ready();

	ok = run_loop(process);
	if (!ok)
		log_error("the event loop failed: %m");
	notify_stopping();
	daemon_stop(process->daemon);
	return ok;
}

static int serve(struct process *process)
{
	struct settings_error error;
	struct settings *settings;
	bool ok = false;

	log_open();
	signal(SIGPIPE, SIG_IGN);
	settings = settings_load(&process->sources, &error);
	if (!settings) {
		log_error("%s", error.text);
		return EXIT_FAILURE;
	}
	log_set_level(settings->daemon.log_level);
	log_output_start();
	raise_descriptor_limit();
	if (open_loop(process))
		ok = run_daemon(process, settings);
	else
		log_error("cannot create the event loop: %m");
	log_report_suppressed();
	log_output_stop();
	close_loop(process);
	free(settings);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int finish_output(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return EXIT_SUCCESS;
	perror("qplinkd: cannot write");
	return EXIT_FAILURE;
}

static bool key_file_is_usable(const struct settings *settings)
{
	struct keyring keyring;
	struct fault fault;

	if (!keyring_load(&keyring, settings->security.key_file, &fault))
		return true;
	fprintf(stderr, "qplinkd: %s\n", fault.text);
	return false;
}

static int check(const struct settings_sources *sources)
{
	struct settings_error error;
	struct settings *settings = settings_load(sources, &error);

	if (!settings) {
		fprintf(stderr, "qplinkd: %s\n", error.text);
		return EXIT_FAILURE;
	}
	if (!key_file_is_usable(settings)) {
		free(settings);
		return EXIT_FAILURE;
	}
	settings_print(settings, stdout);
	free(settings);
	return finish_output();
}

static int run_command(enum command command, struct process *process)
{
	switch (command) {
	case COMMAND_SERVE:
		return serve(process);
	case COMMAND_CHECK:
		return check(&process->sources);
	case COMMAND_HELP:
		fputs(usage, stdout);
		return finish_output();
	case COMMAND_VERSION:
		puts("qplinkd " PACKAGE_VERSION);
		return finish_output();
	case COMMAND_INVALID:
		break;
	}
	fputs("Try 'qplinkd --help'.\n", stderr);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	const char **options = (const char **)calloc((size_t)argc + 1, sizeof(*options));
	struct process process = { 0 };
	int status;

	if (!options) {
		perror("qplinkd");
		return EXIT_FAILURE;
	}
	status = run_command(parse_arguments(argc, argv, &process.sources, options), &process);
	free((void *)options);
	return status;
}
