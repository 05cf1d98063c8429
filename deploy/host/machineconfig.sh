#!/bin/sh
# Prints an OpenShift MachineConfig that runs the agent as a host service.
# Applying it drains and reboots every node of the pool, one by one.
set -eu
usage="usage: machineconfig.sh POOL IMAGE@sha256:DIGEST [--pod-token [FLAG...] | REPAIR_KUBECONFIG [FLAG...]]"
pool=${1:?$usage} image=${2:?$usage}
case $image in
  *@sha256:*) ;;
  *) echo "$image is not pinned: name it by its digest. $usage" >&2 && exit 2 ;;
esac
here=$(dirname "$0")
encode() { base64 | tr -d '\n'; }
flags='' credential=''
case " $* " in
  *" --pod-token "*) [ "$3" = --pod-token ] || { echo "--pod-token takes the place of REPAIR_KUBECONFIG. $usage" >&2 && exit 2; } ;;
esac
if [ "${3:-}" = --pod-token ]; then
  # No action is implied, since the token has only the rights of the DaemonSet's install.
  shift 2
  flags=$*
elif [ $# -ge 3 ]; then
  content=$(encode <"$3")
  credential="{path: /etc/nodeagent/repair.conf, mode: 384, overwrite: true, contents: {source: \"data:;base64,$content\"}},"
  shift 3
  flags="--repair=on --repair-kubeconfig=/etc/nodeagent/repair.conf $*"
fi
binary=/usr/local/bin/nodeagent
settings=$(printf 'KUBELET_KUBECONFIG=/var/lib/kubelet/kubeconfig\nNODEAGENT_FLAGS=%s\n' "$flags" | encode)
fetch=$(encode <"$here/fetch.sh")

echo "Applying this MachineConfig reboots every node in the pool $pool." >&2
cat <<END
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 90-$pool-nodeagent
  labels:
    machineconfiguration.openshift.io/role: $pool
spec:
  config:
    ignition: {version: 3.2.0}
    storage:
      files: [
        $credential
        {path: /etc/nodeagent/env, mode: 420, overwrite: true, contents: {source: "data:;base64,$settings"}},
        {path: /etc/nodeagent/fetch.sh, mode: 420, overwrite: true, contents: {source: "data:;base64,$fetch"}}]
    systemd:
      units:
        - name: nodeagent-fetch.service
          contents: |
            [Unit]
            Description=Take nodeagent from its image, unless the host has it
            Wants=network-online.target
            After=network-online.target

            [Service]
            Type=oneshot
            RemainAfterExit=yes
            TimeoutStartSec=5min
            # SELinux labels a file under /etc as config, which systemd may not be allowed to execute.
            ExecStart=/bin/sh /etc/nodeagent/fetch.sh $image $binary
        - name: nodeagent.service
          enabled: true
          contents: |
$(sed -e "s|/usr/bin/nodeagent|$binary|" -e 's/^./            &/' "$here/nodeagent.service" "$here/openshift.conf")
END
