#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# Puts a guest's network, RDMA devices and scratch folders into their first state.
#
#   reset.sh IPV4 IPV6 CHECKOUT
set -e
cd /

for device in /sys/class/infiniband/*; do
	[ ! -e "$device" ] || rdma link delete "${device##*/}"
done
for link in /sys/class/net/*; do
	case ${link##*/} in
	lo | eth0) ;;
	*) [ ! -d "$link" ] || ip link delete "${link##*/}" || true ;;
	esac
done
[ ! -d /sys/module/nf_tables ] || nft flush ruleset
[ ! -d /sys/module/sch_netem ] || tc qdisc delete dev eth0 root 2>/dev/null || true
ip -batch - <<IP
link set lo up
link set eth0 mtu 1500 up
address flush dev eth0 scope global
address add $1/24 dev eth0
address add $2/64 dev eth0 nodad
neighbour flush dev eth0 nud all
IP

busybox rm -rf /run/qplink /run/modprobe.d
[ -d /sys/module/rdma_ucm ] || modprobe rdma_ucm
rdma link add rxe0 type rxe netdev eth0
busybox chmod 666 /dev/infiniband/*
busybox mkdir /run/qplink
busybox chown qplink:qplink /run/qplink

busybox umount -l "$3" 2>/dev/null || true
busybox umount -l /tmp
busybox mount -t tmpfs tmpfs /tmp
busybox mkdir -p "$3"
busybox mount --bind "/host$3" "$3"

# For systemd-run, and for systemctl as an ordinary user.
[ ! -d /run/systemd/system ] || [ ! -e /lib/systemd/system/dbus.socket ] || systemctl start dbus.socket
