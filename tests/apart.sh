#!/bin/sh
# Runs a command as if on a copy of this machine, where it may install things and start servers. It
# has processes and a loopback of its own, and its changes to the system's folders end with it.
set -eu

if [ $$ != 1 ]; then
    exec unshare --mount --net --ipc --pid --fork --kill-child --mount-proc sh "$0" "$@"
fi
mount --no-mtab -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
for folder in /bin /etc /lib /sbin /usr /var; do
    [ -L $folder ] && continue
    layer=/run/changes$folder
    mkdir -p $layer/work
    install -d $layer/upper
    mount -t overlay -o "lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work" overlay $folder
done
ip link set lo up
exec "$@"
