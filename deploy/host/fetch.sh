#!/bin/sh
# Usage: fetch.sh IMAGE BINARY. Keeps the image's program on the host, so that a
# later boot needs no registry. If the pull fails, the last program stays.
set -eu
[ -x "$2" ] && [ "$(cat "$2.image" 2>/dev/null)" = "$1" ] && exit
podman image exists "$1" || podman pull --quiet --authfile /var/lib/kubelet/config.json "$1"
container=$(podman create --pull=never "$1")
trap 'podman rm "$container" >/dev/null' EXIT
podman cp "$container:/nodeagent" "$2.new"
sync "$2.new"
mv -Z "$2.new" "$2"
echo "$1" >"$2.image"
