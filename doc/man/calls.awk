# SPDX-License-Identifier: BSD-2-Clause
# Writes a section 3 page into `folder` for each part of a public header, and a link for each call.
#
# A part starts at a comment that stands alone; its first line is the part's title. Blank lines
# divide it into items: a comment, and the calls or types to which it applies. A part without
# calls is kept in `common_types`, for the overview.

function start_part(heading)
{
	finish_part()
	part = heading
	call_count = 0
	synopsis = description = types = errors = ""
}

function add_error(sentence,    rest, name)
{
	rest = sentence
	while (match(rest, /-E[A-Z]+/)) {
		name = substr(rest, RSTART + 1, RLENGTH - 1)
		rest = substr(rest, RSTART + RLENGTH)
		errors = errors ".TP\n.B \\-" name "\n" prose(item_calls ": " sentence)
	}
}

# Lists each sentence of a contract that names an errno.
function add_errors(text,    sentences, count, i)
{
	gsub(/\. +/, ".\n", text)
	count = split(text, sentences, "\n")
	for (i = 1; i <= count; i++)
		add_error(sentences[i])
}

function comment_as_prose(from,    text, i)
{
	for (i = from; i <= comment_lines; i++)
		text = text (comment[i] == "" ? ".PP\n" : prose(comment[i]))
	sub(/^(\.PP\n)+/, "", text)
	return text
}

function comment_as_line(    text, i)
{
	for (i = 1; i <= comment_lines; i++)
		text = text (i > 1 ? " " : "") comment[i]
	return text
}

function finish_item(    text)
{
	text = comment_as_prose(1)
	if (item_calls != "") {
		description = description ".SS " item_calls "\n" text item_notes
		add_errors(comment_as_line())
	} else if (item_code != "") {
		types = types (text == "" ? "" : ".PP\n" text) display(item_code)
	} else if (comment_lines) {
		start_part(comment[1])
		description = comment_as_prose(2)
	}
	comment_lines = 0
	item_calls = item_code = item_notes = ""
}

function finish_part(    page, names, i, link)
{
	if (!call_count) {
		common_types = common_types types
		return
	}
	for (i = 1; i <= call_count; i++)
		names = names (i > 1 ? ", " : "") calls[i]
	page = folder "/" calls[1] ".3"
	printf "%s", title(calls[1], 3, "qplink Programmer's Manual") \
		".SH NAME\n" names " \\- libqplink: " escape(part) "\n" \
		".SH SYNOPSIS\n.nf\n.B #include <qplink.h>\n.PP\n" synopsis ".fi\n" \
		".PP\nBuild with \\fBpkg\\-config \\-\\-cflags \\-\\-libs qplink\\fR.\n" \
		".SH DESCRIPTION\n" description >page
	sub(/^\.PP\n/, "", types)
	printf "%s", (types == "" ? "" : ".SH TYPES AND CONSTANTS\n" types) \
		".SH ERRORS\n" GENERAL_ERRORS errors ".SH SEE ALSO\n.BR qplink (7)\n" >page
	close(page)
	for (i = 2; i <= call_count; i++) {
		link = folder "/" calls[i] ".3"
		print ".so man3/" calls[1] ".3" >link
		close(link)
	}
	index_of_calls = index_of_calls ".SS " escape(part) "\n" names_as_links(names)
	call_count = 0
}

function names_as_links(names)
{
	gsub(/, /, "(3), ", names)
	return prose(names "(3)")
}

# Fills a prototype's parameters into lines that fit a terminal.
function wrap_prototype(text,    words, count, line, lines, i)
{
	gsub(/,[ \t]*/, ",\n", text)
	count = split(text, words, "\n")
	line = words[1]
	for (i = 2; i <= count; i++) {
		if (length(line words[i]) < 70) {
			line = line " " words[i]
		} else {
			lines = lines line "\n"
			line = blanks(8) words[i]
		}
	}
	return mark(escape(lines line), "qplink_[a-z0-9_]+[(]", "B", 0, 0) "\n"
}

function add_call(text,    name)
{
	match(text, /qplink_[a-z0-9_]+\(/)
	name = substr(text, RSTART, RLENGTH - 1)
	if (match(text, /\/\*.*\*\//)) {
		item_notes = item_notes ".PP\n" prose(name "(): " uncomment(substr(text, RSTART)) ".")
		sub(/[ \t]*\/\*.*/, "", text)
	}
	calls[++call_count] = name
	item_calls = item_calls (item_calls == "" ? "" : ", ") name "()"
	synopsis = synopsis wrap_prototype(text)
}

BEGIN {
	GENERAL_ERRORS = prose("Unless said otherwise above, a call that returns int gives 0 or a") \
		prose("negative errno. After a failure, qplink_last_reason() and") \
		prose("qplink_last_message() say why. A wrong argument or stage gives -EINVAL and") \
		"changes nothing.\n.BR qplink (7)\nlists every reason with its errno.\n"
}

FNR == 1 {
	finish_item()
	start_part("")
	in_preamble = 1
}

FILENAME ~ /\.h$/ {
	if (in_preamble)
		in_preamble = $0 !~ /^#define [A-Z_]+_H$/
	else if ($0 == "")
		finish_item()
	else if ($0 ~ /^(#(if|endif|include)|extern "C"|}$|\/\*$| \*\/$)/)
		next
	else if ($0 ~ /^(\/\*| \*)/)
		comment[++comment_lines] = uncomment($0)
	else if (prototype == "" && $0 !~ /^[a-z][^(\/]*qplink_[a-z0-9_]+\(/)
		item_code = item_code verbatim($0)
	else if ((prototype = prototype $0) ~ /;/) {
		add_call(prototype)
		prototype = ""
	}
}
