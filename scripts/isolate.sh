#!/usr/bin/env bash
# isolate.sh COMMAND...: runs Ray's tests and benchmark with no network but their own, and leaves no process behind.
set -euo pipefail

if [[ -z ${PLANISH_ISOLATED-} ]]; then
  PLANISH_ISOLATED=1 exec unshare --map-root-user --net --pid --fork --kill-child --mount-proc "$0" "$@"
fi

ip link set lo up
# Ray takes the machine's address from the route to 8.8.8.8, and sends nothing there. So this one has an address too.
ip address add 192.0.2.1/32 dev lo
ip route add 8.8.8.8 dev lo src 192.0.2.1

scratch=$(mktemp -d /tmp/ray.XXXX) # Short, for the paths of sockets.
trap 'rm -rf "$scratch"' EXIT
HOME=$scratch RAY_TMPDIR=$scratch RAY_USAGE_STATS_ENABLED=0 no_proxy='*' "$@"
