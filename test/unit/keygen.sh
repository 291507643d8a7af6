#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# qplink keygen, with qplinkd as the judge of what it writes.
set -eu
trap 'echo "FAIL: line $LINENO"' ERR
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
file=$folder/key

is_good() {
	daemon/qplinkd -n -c /dev/null -o "security.key_file=$file" >/dev/null &&
		[[ $(stat -c %a "$file") == 600 && $(grep -c '^key ' "$file") == "$1" ]]
}

# is_refused WORDS [OPTION]: and the file stays as it was.
is_refused() {
	local before output

	before=$(<"$file")
	! output=$(lib/cli/qplink keygen "${@:2}" "$file" 2>&1) &&
		[[ $output == *"$1"* && $(<"$file") == "$before" ]]
}

(umask 0 && lib/cli/qplink keygen "$file")
is_good 1
is_refused 'exists already'
is_refused 'no second key' --retire
first=$(tail -n 1 "$file")

printf '# a note' >>"$file"
ln -s key "$folder/link"
lib/cli/qplink keygen --add "$folder/link"
is_good 2
is_refused 'two keys already' --add
second=$(tail -n 1 "$file")
[[ ${first##* } != "${second##* }" ]]

lib/cli/qplink keygen --retire "$file"
is_good 1
[[ $(<"$file") == $'qplink-keys 1\n# a note\n'"$second" ]]

# As editors save it. Both readers take it, and a rotation keeps its other lines and their ends.
for end in $'\r\n' $'\n' $'\r'; do
	start=$'\xef\xbb\xbf'"# the cluster's$end${end}qplink-keys 1$end"
	printf %s "$start$first" >"$file"
	daemon/qplinkd -n -c /dev/null -o "security.key_file=$file" >/dev/null
	lib/cli/qplink keygen --add "$file"
	[[ $(lib/cli/qplink keygen --retire "$file") == "Retired key ${first:4:8} "* ]]
	daemon/qplinkd -n -c /dev/null -o "security.key_file=$file" >/dev/null
	[[ $(cat "$file" && echo .) == "${start}key "*"$end." && $(<"$file") != *"$first"* ]]
done
printf 'qplink-keys 1\n%s\n' "$first" | iconv -t UTF-16 >"$file"
[[ $(is_good 1 2>&1) == *'save it as UTF-8'* ]]
echo "$first" >"$file"
[[ $(is_good 1 2>&1) == *"the cluster's file again"* ]]

chmod 640 "$file"
[[ $(is_good 1 2>&1) == *'others can read'* ]]
echo 'something else' >"$file"
is_refused 'not a key file' --add
