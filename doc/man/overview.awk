# SPDX-License-Identifier: BSD-2-Clause
# Prints qplink(7): its template, with the opening comment of <qplink.h>, the table of reasons and
# the calls and types that calls.awk has found. The template is the last file.

function add_convention(line)
{
	if (line ~ /^  /) {
		diagram = diagram verbatim(substr(line, 3))
	} else if (line == "") {
		paragraph_starts = 1
	} else if (paragraph_starts && match(line, /^[A-Z][a-z]+\. /)) {
		conventions = conventions ".SS " substr(line, 1, RLENGTH - 2) "\n"
		conventions = conventions prose(substr(line, RLENGTH + 1))
		paragraph_starts = 0
	} else if (conventions != "") {
		conventions = conventions (paragraph_starts ? ".PP\n" : "") prose(line)
		paragraph_starts = 0
	}
}

# Takes REASON(CODE, "name", ERRNO, "advice"), which may span lines.
function add_reason(row,    strings, count, advice, i)
{
	count = split(row, strings, "\"")
	gsub(/[^A-Z0-9]/, "", strings[3])
	for (i = 4; i < count; i += 2)
		advice = advice strings[i]
	if (strings[3] != "0")
		reasons = reasons ".TP\n.BR " strings[2] " \" (\\-" strings[3] ")\"\n" prose(advice)
}

FILENAME ~ /qplink\.h$/ && in_preamble && /^ \*( |$)/ {
	add_convention(uncomment($0))
}

FILENAME ~ /\.c$/ && (/^\tREASON\(/ || reason_row != "") {
	reason_row = reason_row $0
	if (reason_row ~ /\),$/) {
		add_reason(reason_row)
		reason_row = ""
	}
}

FILENAME ~ /\.in$/ {
	if ($0 == "@TITLE@")
		printf "%s", title("qplink", 7, "qplink Programmer's Manual")
	else if ($0 == "@DIAGRAM@")
		printf "%s", display(diagram)
	else if ($0 == "@CONVENTIONS@")
		printf "%s", conventions
	else if ($0 == "@CALLS@")
		printf "%s", index_of_calls
	else if ($0 == "@TYPES@")
		printf "%s", substr(common_types, length(".PP\n") + 1)
	else if ($0 == "@REASONS@")
		printf "%s", reasons
	else
		print
}
