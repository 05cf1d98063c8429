#!/bin/sh
# Validates the config that the user has chosen, and prints it as the agent's ConfigMap. With none chosen it prints nothing.
set -eu
here=$(dirname "$0")
base=$here/base/config.yaml
empty='apiVersion:v1kind:ConfigMapmetadata:name:nodeagentnamespace:nodeagentdata:config.yaml:|{}'

# An edit of the base's ConfigMap is a choice too, and must not be passed over.
if [ "$(grep -v '^ *#' "$base" | tr -d ' \r\n')" != "$empty" ]; then
  if [ -z "${CONFIG:-}" ]; then
    echo "$base has been edited, so it is the config. Restore it to keep the one in the cluster." >&2
    CONFIG=$base
  elif ! [ "$CONFIG" -ef "$base" ]; then
    echo "CONFIG=$CONFIG and the edited $base are two configs: leave CONFIG out, or restore that file" >&2
    exit 2
  fi
fi
[ -n "${CONFIG:-}" ] || exit 0

set -- config validate --configmap -- "$CONFIG"
if [ -n "${NODEAGENT:-}" ]; then
  "$NODEAGENT" "$@"
elif command -v go >/dev/null; then
  go run "$(cd "$here/.." && pwd)/cmd/nodeagent" "$@"
else
  echo "cannot validate $CONFIG: install Go, or name the program, as in NODEAGENT=/usr/bin/nodeagent" >&2
  exit 2
fi
