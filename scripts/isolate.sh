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

# Ray's objects, logs and token end with the namespace too. A container's own /dev/shm is often too small.
mount -t tmpfs tmpfs /dev/shm
unset RAY_ADDRESS
export PYTHONUSERBASE=${PYTHONUSERBASE-${HOME-}/.local}
HOME=/dev/shm RAY_TMPDIR=/dev/shm RAY_USAGE_STATS_ENABLED=0 no_proxy='*' "$@"
exit # Until then this shell, as the first process, reaps the orphans.
