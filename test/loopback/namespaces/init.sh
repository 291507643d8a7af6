#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# Process 1 of a loopback host: puts the folders under ROOT in place of the machine's own, then
# hands over to the agent. The model makes device nodes appear by writing under ROOT.
#
#   init.sh NAME ROOT CHECKOUT AGENT
set -e
cd "$2"

hostname "$1"
for node in null zero full random urandom; do
	touch "dev/$node"
	mount --bind "/dev/$node" "dev/$node"
done
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
ln -s pts/ptmx dev/ptmx
mount -t devpts -o newinstance,ptmxmode=666 pts dev/pts
mount --bind boot_id /proc/sys/kernel/random/boot_id
mount --bind hosts /etc/hosts
mount --bind sys/class /sys/class
mount --rbind dev /dev
mount --bind run /run

# The checkout may itself lie under /tmp.
case $3 in
/tmp/*)
	mkdir -p ".$3"
	mount --rbind "$3" ".$3"
	;;
esac
mount --rbind tmp /tmp

echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
cd /
# The sanitizers of older compilers cannot start under the widest address randomisation.
exec setarch -R "$4" -
