# SPDX-License-Identifier: BSD-2-Clause
# Turns the text of C comments into roff. Every function returns whole lines.

function escape(text)
{
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	return text ~ /^\./ ? "\\&" text : text
}

# Sets the matches of a pattern in a font, less their first and last few characters.
function mark(text, pattern, font, lead, trail,    done)
{
	while (match(text, pattern)) {
		done = done substr(text, 1, RSTART - 1) "\\f" font
		done = done substr(text, RSTART + lead, RLENGTH - lead - trail) "\\fR"
		text = substr(text, RSTART + RLENGTH)
	}
	return done text
}

function prose(text)
{
	text = mark(escape(text), "@[a-z_]+", "I", 1, 0)
	text = mark(text, "`[^`]*`", "I", 1, 1)
	return mark(text, "(qplink|ibv|QPLINK|IBV)_[A-Za-z0-9_]+", "B", 0, 0) "\n"
}

function expand_tabs(line,    at)
{
	while ((at = index(line, "\t")))
		line = substr(line, 1, at - 1) blanks(8 - (at - 1) % 8) substr(line, at + 1)
	return line
}

function blanks(count)
{
	return sprintf("%" count "s", "")
}

function verbatim(line)
{
	return escape(expand_tabs(line)) "\n"
}

function display(lines)
{
	return ".PP\n.EX\n" lines ".EE\n"
}

# The words of a comment's line.
function uncomment(line)
{
	sub(/ ?\*\/$/, "", line)
	sub(/^(\/\*| \*) ?/, "", line)
	return line
}

function title(name, section, manual)
{
	return ".TH " toupper(name) " " section " \"\" \"qplink " version "\" \"" manual "\"\n" \
		".ds AD l\n.ad l\n.nr HY 0\n.nh\n"
}
