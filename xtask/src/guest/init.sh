#!/bin/busybox sh
# shellcheck shell=sh
# The first process of a guest: runs the tests once for each line of /batches, and powers off.

/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin CI=true

mkdir -p /proc /sys /dev /tmp
chmod 755 /
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t securityfs securityfs /sys/kernel/security
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
ip link set lo up

echo "Linux $(uname -r), with the clock $(cat /sys/devices/system/clocksource/*/current_clocksource)"
verdict=passed
while read -r batch; do
    # shellcheck disable=SC2086 # A batch is a list of arguments.
    /ktau/e2e --color never $batch </dev/null || verdict=failed
done </batches
echo "guest verdict: $verdict"
poweroff -f
