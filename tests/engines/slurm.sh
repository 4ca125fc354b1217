#!/usr/bin/env bash
# Trains on a one-node Slurm that it starts itself. The job is pre-empted, and later warned of its
# time limit; both times it must save, requeue and go on. Needs slurmctld, slurmd and munge.
source "$(dirname "$0")/sandbox.sh"

ip link add near type veth peer far  # Slurm resolves no name on a machine with loopback alone.
ip address add 10.77.0.1/24 dev near
chmod 755 .
mkdir state spool
mungekey --keyfile="$PWD/munge.key"
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
    --pid-file="$PWD/munge.pid" --log-file="$PWD/munge.log" --seed-file="$PWD/munge.seed"
export SLURM_CONF=$PWD/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket,cred_expire=10
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=cheap Nodes=ALL PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 Default=YES
END
slurmctld
slurmd
await sh -c 'sinfo --noheader --format=%T | grep -x idle'

train=(shoal train --agent=trpo --env=CartPole-v1 --processes=2 --cluster=slurm)
if "${train[@]}" --cluster.partition=absent --out=refused; then exit 1; fi
test ! -e refused

run="it's a \$run; true"
site=(--cluster.partition=cheap --cluster.nodes=1 --cluster.account=lab --cluster.memory=3)
site+=(--cluster.setup='echo $SLURM_JOB_ACCOUNT $SLURM_MEM_PER_CPU >asked')
"${train[@]}" "${site[@]}" --out="$run" &
launcher=$!
launches() { [ "$(grep -c from_step "$run/run.json")" = "$1" ]; }
await test -s "$run/metrics.jsonl"
sbatch --ntasks=2 --output=/dev/null --wrap=true
await launches 2
sleep 2
scancel --signal=USR2 --name=shoal
wait $launcher

launches 3
grep -x 'lab 2862' asked
grep from_step "$run/run.json"
[ "$(grep -c '"from_step": 0' "$run/run.json")" = 1 ]
[ -z "$(squeue --noheader)" ]
require_trained "$run"
# As from inside another job, whose variables would make srun refuse this one.
SLURM_JOB_ID=999 SLURM_CPU_BIND=mask_cpu:0xF000 require_sweep --cluster=slurm --parallel=2
require_replay --cluster=slurm --cluster.nodes=1
