#!/usr/bin/env bash
# Two torchrun nodes in network namespaces of their own: one is killed, and both are started again.
# The run must end with the weights of an undisturbed one. It needs Linux, root and iproute2.
#
#     benchmarks/reliability/two_nodes.sh DATA
set -euo pipefail
data=$(realpath "$1")
work=$(mktemp -d)
space=scotopic-$$
trap 'ip netns delete "$space-0"; ip netns delete "$space-1"; rm -rf "$work"' EXIT

for node in 0 1; do ip netns add "$space-$node"; done
ip link add wire netns "$space-0" type veth peer name wire netns "$space-1"
for node in 0 1; do
    mkdir "$work/$node"
    ip -n "$space-$node" address add "10.0.0.$((node + 1))/24" dev wire
    ip -n "$space-$node" link set wire up
    ip -n "$space-$node" link set lo up
done

start() { # Into the run folder $1, which only the first node has.
    for node in 0 1; do
        (
            cd "$work/$node"
            GLOO_SOCKET_IFNAME=wire OMP_NUM_THREADS=1 exec ip netns exec "$space-$node" \
                torchrun --nnodes 2 --node-rank "$node" --master-addr 10.0.0.1 --master-port 29500 \
                -m scotopic train "$data" --out "$1" --resume --method sharpdro --mix poisson \
                --per-class 100 --epochs 8
        ) >"$work/$node.log" 2>&1 &
        nodes[node]=$!
    done
}
finish() { wait "${nodes[0]}" && wait "${nodes[1]}" || { cat "$work"/*.log; exit 1; }; }

start whole
finish

start cut
until grep -q "epoch 3/8" "$work/0.log"; do kill -0 "${nodes[0]}"; sleep 0.1; done
killed=$SECONDS
ip netns pids "$space-1" | xargs kill -KILL
wait "${nodes[0]}" && { echo "The first node did not notice."; exit 1; }
echo "The first node ended $((SECONDS - killed)) s after the second was killed:"
grep "^error" "$work/0.log"

start cut
finish
grep Resuming "$work/0.log"
cmp "$work/0/whole/model.safetensors" "$work/0/cut/model.safetensors"
echo "The weights are identical."
