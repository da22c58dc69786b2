#!/usr/bin/env bash
# Starts a single-node SLURM on loopback, runs a command against it, and stops what it started.
# Usage: with-slurm.sh [--accounting] COMMAND...
# --accounting adds an accounting database, and a second cluster named `other` that shares it.
# Needs root and Debian's slurmctld, slurmd, slurm-client and munge; --accounting also slurmdbd and mariadb-server.
set -euo pipefail
accounting=false
if [ "$1" = --accounting ]; then accounting=true && shift; fi
# SLURM's daemons listen on the address of the machine's name.
if ! getent ahostsv4 "$(hostname)" | grep -q '^127\.'; then
  exec unshare --uts bash -c 'hostname localhost && exec "$@"' - "$0" $($accounting && echo --accounting) "$@"
fi

work_directory=$(mktemp -d)
export SLURM_CONF=$work_directory/slurm.conf
daemon_pids=()
start_daemon() {
  "$@" >"$work_directory/$1-${#daemon_pids[@]}.log" 2>&1 &
  daemon_pids+=($!)
}
wait_until() {
  timeout 90 bash -c "until $1; do sleep 0.2; done" >/dev/null 2>&1 || { tail "$work_directory"/*.log && exit 1; }
}
start_cluster() {
  local -x SLURM_CONF=$1
  start_daemon slurmctld -D
  start_daemon slurmd -D -N localhost
  wait_until "sinfo --noheader --format %t | grep -qx idle"
}
stop_daemons() {
  for configuration in "$work_directory"/{slurm,other}.conf; do
    [ ! -f "$configuration" ] || SLURM_CONF=$configuration timeout 20 bash -c \
      'scancel --me && while squeue --me --noheader | grep -q .; do sleep 0.2; done' 2>/dev/null || true
  done
  for ((i = ${#daemon_pids[@]} - 1; i >= 0; i--)); do
    kill "${daemon_pids[i]}" 2>/dev/null && wait "${daemon_pids[i]}" || true
  done
  rm -rf "$work_directory"
}
trap stop_daemons EXIT

chmod 755 "$work_directory"
mkdir -p "$work_directory"/{state,spool,munge}
# Non-default ports avoid a conflict with a SLURM that is already running.
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=26817
SlurmdPort=26818
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$work_directory/munge/socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MinJobAge=3600
StateSaveLocation=$work_directory/state
SlurmdSpoolDir=$work_directory/spool
SlurmctldPidFile=$work_directory/slurmctld.pid
SlurmdPidFile=$work_directory/slurmd.pid
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=DEFAULT Nodes=localhost State=UP
PartitionName=test Default=YES MaxTime=15
PartitionName=short MaxTime=1
PartitionName=small MaxMemPerNode=100
PartitionName=requeuing PreemptMode=REQUEUE
PartitionName=urgent PriorityTier=10
CONF

mungekey --create --keyfile "$work_directory/munge/key"
start_daemon munged --foreground --force --socket "$work_directory/munge/socket" --key-file "$work_directory/munge/key" \
  --pid-file "$work_directory/munge/pid" --seed-file "$work_directory/munge/seed"
wait_until "[ -S '$work_directory/munge/socket' ]"

if $accounting; then
  cat >>"$SLURM_CONF" <<CONF
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=26819
AccountingStoragePass=$work_directory/munge/socket
AccountingStorageEnforce=associations,limits,qos
CONF
  install -m 600 /dev/stdin "$work_directory/slurmdbd.conf" <<CONF
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort=26819
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$work_directory/munge/socket
SlurmUser=root
PidFile=$work_directory/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
CONF
  export MYSQL_UNIX_PORT=$work_directory/database.socket
  mariadb-install-db --no-defaults --datadir="$work_directory/database" >"$work_directory/install.log" 2>&1
  start_daemon mariadbd --no-defaults --user=root --datadir="$work_directory/database" --socket="$MYSQL_UNIX_PORT" --skip-networking
  wait_until "[ -S '$MYSQL_UNIX_PORT' ]"
  start_daemon slurmdbd -D
  wait_until "sacctmgr --immediate add cluster test"
  sacctmgr --immediate add cluster other >/dev/null
  sacctmgr --immediate add account lab >/dev/null
  sacctmgr --immediate add user root account=lab >/dev/null

  mkdir "$work_directory"/{other-state,other-spool}
  sed -E -e 's/^ClusterName=.*/ClusterName=other/; s/=2681([78])$/=2682\1/; /^PartitionName=[a-z]/d' \
    -e 's#/(state|spool|slurmctld.pid|slurmd.pid)$#/other-\1#' "$SLURM_CONF" >"$work_directory/other.conf"
  echo "PartitionName=remote Default=YES MaxTime=12" >>"$work_directory/other.conf"
  start_cluster "$work_directory/other.conf"
fi

start_cluster "$SLURM_CONF"
"$@"
