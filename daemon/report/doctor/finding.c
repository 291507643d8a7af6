// SPDX-License-Identifier: BSD-2-Clause
/* The doctor's rows. */
#include "daemon/report/doctor/finding.h"

#include <stdarg.h>

static void begin(struct row *row, const char *check, const char *result, const char *message)
{
	row_text(row, "check", check);
	row_text(row, "result", result);
	row_text(row, "message", message);
}

void finding_ok(struct row *row, const char *check, const char *format, ...)
{
	char message[QPLINK_MESSAGE_MAX + 1];
	va_list values;

	va_start(values, format);
	vsnprintf(message, sizeof(message), format, values);
	va_end(values);
	begin(row, check, "ok", message);
	row_send(row);
}

void finding_warning(struct row *row, const char *check, const char *message, const char *remedy)
{
	begin(row, check, "warning", message);
	row_text(row, "remedy", remedy);
	row_send(row);
}

void finding_failed(struct row *row, const char *check, const struct fault *fault,
		    const char *remedy)
{
	struct fault cause = *fault;
	char *semicolon = strstr(cause.text, "; ");

	if (semicolon) {
		*semicolon = '\0';
		remedy = semicolon + 2;
	}
	begin(row, check, "failed", cause.text);
	row_text(row, "reason", reason_name(fault->reason));
	row_text(row, "remedy", remedy ?: reason_advice(fault->reason));
	row_send(row);
}
