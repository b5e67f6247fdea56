#!/bin/busybox sh
# shellcheck shell=sh
# The first process of a guest: runs the tests once for each line of /batches, and powers off.

set_up() {
    /bin/busybox --install -s /bin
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
    echo passed >/verdict
}

# With ktau installed, and just enough of a system. It runs this script again, on the batches that
# are left on the standard input.
start_systemd() {
    cat >/batches.left
    mv /batches.left /batches
    mkdir -p /run /var/lib /var/tmp
    ln /ktau/ktau /ktau/ktaud /usr/local/bin
    echo ID=guest >/etc/os-release
    echo adm:x:4: >/etc/group
    printf '[Manager]\nShowStatus=no\nLogTarget=console\n' >/etc/systemd/system.conf
    for target in sysinit basic; do
        echo '[Unit]' >"/etc/systemd/system/$target.target"
    done
    # There is no journal, and the units may not open the console. Emulated, they are slow to stop.
    for prefix in ktaud ktaud- ktau-; do
        mkdir "/etc/systemd/system/$prefix.service.d"
        printf '[Service]\nStandardOutput=append:/units.log\nTimeoutStopSec=infinity\n' \
            >"/etc/systemd/system/$prefix.service.d/log.conf"
    done
    printf '[Service]\nStandardOutput=tty\nExecStart=/init\n' >/etc/systemd/system/tests.service
    exec /lib/systemd/systemd --unit=tests.service </dev/null
}

export PATH=/usr/local/bin:/bin CI=true
if [ $$ = 1 ]; then
    set_up
fi
skipped=$(sed 's/.*ktau_skips=\([^ ]*\).*/\1/' /proc/cmdline)
while read -r batch; do
    if [ "$batch" = "start systemd" ]; then
        start_systemd
    fi
    # shellcheck disable=SC2086 # A batch is a list of arguments.
    /ktau/e2e --color never --skip "$skipped" $batch </dev/null || echo failed >/verdict
done </batches
[ ! -e /units.log ] || cat /units.log
echo "guest verdict: $(cat /verdict)"
poweroff -f
