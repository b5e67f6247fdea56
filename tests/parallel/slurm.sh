#!/bin/bash
# Runs a command beside a Slurm cluster of one node, which keeps its files in the working directory.
# It must be the first process of new PID, network, UTS and mount namespaces, and ends with them.
set -euo pipefail
[ $$ = 1 ]
ip link set lo up
# With no address beside 127.0.0.1, Slurm's lookups of the host fail.
ip address add 127.0.0.2/8 dev lo
echo localhost >/proc/sys/kernel/hostname
mount -t tmpfs none /sys/fs/cgroup
mkdir state spool
export SLURM_CONF=$PWD/slurm.conf
echo CgroupPlugin=cgroup/v1 >cgroup.conf
cat >slurm.conf <<CONFIGURATION
ClusterName=test
SlurmctldHost=localhost
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
MailProg=/bin/true
NodeName=localhost CPUs=4
PartitionName=all Nodes=ALL Default=YES
CONFIGURATION
/usr/sbin/slurmctld -D >slurmctld.log 2>&1 &
until scontrol ping >/dev/null 2>&1; do sleep 0.1; done
/usr/sbin/slurmd -D >slurmd.log 2>&1 &
until [ "$(sinfo --noheader --format=%t)" = idle ]; do sleep 0.1; done
"$@"
