#!/bin/busybox sh
# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=dash
# Process 1 of the initramfs: lays a throw-away layer over the build machine's root, then hands
# over to the agent or to systemd. The kernel's command line sets lab_host and lab_init.
set -e
/bin/busybox --install -s /bin
for module in /modules/*.ko; do insmod "$module"; done

mkdir -p /lower /rw /new
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 cached /lower
mount -t tmpfs rw /rw
mkdir /rw/upper /rw/work
mount -t overlay -o lowerdir=/lower,upperdir=/rw/upper,workdir=/rw/work root /new

cd /new
mkdir -p host opt/lab usr/lib/modules
mount -t 9p -o ro,trans=virtio,msize=512000 live host
mount -t proc proc proc
mount -t sysfs sys sys
mount -t devtmpfs dev dev
mkdir dev/shm dev/pts
mount -t devpts pts dev/pts
for folder in run opt/lab; do mount -t tmpfs -o mode=755 tmpfs $folder; done
for folder in tmp dev/shm; do mount -t tmpfs tmpfs $folder; done
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
modules=$(readlink /lab/modules)
mount --bind "/lower${modules#/host}" usr/lib/modules
cp /lab/agent opt/lab/

echo "${lab_host:?}" | tee etc/hostname >proc/sys/kernel/hostname
printf '127.0.0.1 localhost\n::1 localhost\n192.0.2.1 a\n192.0.2.2 b\n' >etc/hosts
rm -f etc/resolv.conf
# The agent signals processes by number, so a number must not come round again.
echo 4194304 >proc/sys/kernel/pid_max
echo 0 >proc/sys/net/ipv6/conf/default/accept_dad
echo 0 >proc/sys/net/ipv6/conf/eth0/accept_dad

sed -i -E '/^(qplink|alice|bob):/d' etc/passwd etc/group
id=60901
for user in qplink alice bob; do
	echo "$user:x:$id:$id::/tmp:/bin/bash" >>etc/passwd
	echo "$user:x:$id:" >>etc/group
	id=$((id + 1))
done

cd /
if [ "${lab_init:?}" = agent ]; then
	exec switch_root /new /opt/lab/agent
fi

units=/new/etc/systemd/system
rm -rf "${units:?}"/* /new/etc/fstab /new/.dockerenv
for unit in systemd-tmpfiles-setup.service systemd-udev-trigger.service ldconfig.service \
	timers.target tmp.mount; do
	ln -s /dev/null $units/$unit
done
printf '[Service]\nExecStart=/opt/lab/agent\nTasksMax=infinity\n' >$units/lab-agent.service
exec switch_root /new /lib/systemd/systemd --unit=lab-agent.service
