/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Takes the log's lines to standard error. While its thread runs, a reader that has stopped delays
 * nobody: lines wait in a buffer, and are dropped and counted once that is full.
 */
#ifndef DAEMON_BASE_LOG_OUTPUT_H
#define DAEMON_BASE_LOG_OUTPUT_H

#include <stddef.h>
#include <stdint.h>

/* Until this is called, and if it fails, each line is written by its own thread. */
void log_output_start(void);

/* Waits for the remaining lines, but no longer than a second. */
void log_output_stop(void);

void log_output_line(const char *line, size_t size);
uint64_t log_lines_dropped(void);

#endif
