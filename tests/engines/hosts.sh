#!/usr/bin/env bash
# Trains on four hosts, which are network namespaces on a bridge, joined by hand.
# Then it times the all-reduce between them.
# Usage: hosts.sh [MILLISECONDS of delay each way on each link]. Needs iproute2 and ping, and on a
# kernel without netem, vde-switch and vde-wirefilter.
benchmarks=$(realpath "$(dirname "$0")/../../benchmarks")
source "$(dirname "$0")/sandbox.sh"
delay=${1:-1}

# Puts the link $1 on the bridge, behind a delay.
attach() {
    if tc qdisc add dev "$1" root netem delay "$((2 * delay))ms" 2>/dev/null; then
        ip link set "$1" master switch up
        return
    fi
    ip link add "$1-bridge" up type bridge
    for tap in "$1-a" "$1-b"; do ip tuntap add "$tap" mode tap; done
    ip link set "$1" master "$1-bridge" up
    ip link set "$1-a" master "$1-bridge" up
    ip link set "$1-b" master switch up
    vde_switch --daemon --hub --tap "$1-a" --sock "$PWD/$1" </dev/null >"$1.log" 2>&1
    sleep infinity | wirefilter -v "$PWD/$1:tap://$1-b" -d "$delay" >>"$1.log" 2>&1 &
}

# Starts a command as one rank on each host, in the background.
start_ranks() {
    ranks=()
    for rank in 0 1 2 3; do
        ip netns exec "host$rank" "$@" --processes=4 --rank=$rank &
        ranks+=($!)
    done
}

# Fails unless each of those ranks ends well.
await_ranks() {
    for rank in "${ranks[@]}"; do wait "$rank"; done
}

ip link add switch up type bridge
for rank in 0 1 2 3; do
    ip netns add "host$rank"
    ip link add "link$rank" type veth peer eth0 netns "host$rank"
    ip -n "host$rank" address add "10.77.0.1$rank/24" dev eth0
    ip -n "host$rank" link set eth0 up
    ip -n "host$rank" link set lo up
    attach "link$rank"
done
await ip netns exec host3 ping -c1 -W1 10.77.0.10
ip netns exec host3 ping -c10 -i0.1 -q 10.77.0.10 | tail -n1

start_ranks shoal train --agent=trpo --env=CartPole-v1 --preset=cluster --steps=150k --out=run \
    --coordinator=10.77.0.10:29500
await test -s run/metrics.jsonl
ip netns exec host0 ss --no-header --listening --tcp --udp --numeric | tee sockets
if grep -v '10\.77\.0\.10' sockets; then exit 1; fi
await_ranks

tail -n1 run/metrics.jsonl | grep -Eo '"(all_reduces|steps_per_second|episode_return)": [0-9.]+'
require_trained run

start_ranks python "$benchmarks/all_reduce.py" --coordinator=10.77.0.10:29501
await_ranks
