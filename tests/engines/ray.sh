#!/usr/bin/env bash
# Trains on a Ray cluster of two one-core nodes that it starts itself, and kills a rank on the way.
source "$(dirname "$0")/sandbox.sh"

export RAY_USAGE_STATS_ENABLED=0 RAY_TMPDIR=$PWD
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
node=(--num-cpus=1 --object-store-memory=100000000 --node-ip-address=127.0.0.1)
ray start --head --port=6379 --include-dashboard=false "${node[@]}" >head.log 2>&1
ray start --address=127.0.0.1:6379 "${node[@]}" >second.log 2>&1
export RAY_ADDRESS=127.0.0.1:6379

train=(shoal train --agent=trpo --env=CartPole-v1 --cluster=ray)
if "${train[@]}" --processes=4 --cluster.join_timeout=2 --out=refused; then exit 1; fi
if "${train[@]}" --cluster.memory=10000 --cluster.join_timeout=2 --out=refused; then exit 1; fi
if "${train[@]}" --cluster.gpu_type=A100 --out=refused; then exit 1; fi
if RAY_AUTH_TOKEN=mistyped "${train[@]}" --out=refused 2>refusal; then exit 1; fi
grep 'error: Ray refused.*RAY_AUTH_TOKEN' refusal
test ! -e refused

train+=(--cluster.memory=1)
NCCL_DEBUG=WARN NCCL_IB_HCA=mlx5_0 "${train[@]}" --processes=2 --checkpoint_seconds=1 --out=run &
launcher=$!
await sh -c 'ls run/checkpoints | grep "^[1-9]"'
ranks=$(sed -n 's/.* is process \([0-9]*\) .*/\1/p' run/logs/rank-{0,1}.log)
nodes=$(for rank in $ranks; do ps -o ppid= $(ps -o ppid= "$rank"); done | sort -u | wc -l)
[ "$nodes" = 2 ]
cores=$(for rank in $ranks; do grep Cpus_allowed_list "/proc/$rank/status"; done | sort -u | wc -l)
[ "$cores" = 2 ]
for rank in $ranks; do grep -qz '^JAX_PLATFORMS=cpu$' "/proc/$rank/environ"; done
for rank in $ranks; do grep -qz '^NCCL_DEBUG=WARN$' "/proc/$rank/environ"; done
for rank in $ranks; do if grep -qz '^NCCL_IB_HCA=' "/proc/$rank/environ"; then exit 1; fi; done
kill -KILL "$(tail -n1 <<<"$ranks")"
wait $launcher

[ "$(grep -c from_step run/run.json)" = 2 ]
require_trained run
require_sweep --cluster=ray
require_replay --cluster=ray
