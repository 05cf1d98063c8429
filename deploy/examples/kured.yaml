# Makes kured also drain and reboot a node that the agent has handed over. It is a patch:
#
#   kubectl patch --namespace kube-system daemonset kured --patch-file kured.yaml
#
# kured reads no condition, so its sentinel command asks for the node's. That runs on the host, which needs kubectl.
# The condition stays True across a reboot until the test passes, so the command also checks that the hand-over is of this boot.
# Source: kubereboot/kured, cmd/kured/main.go and pkg/checkers/checker.go.
spec:
  template:
    spec:
      containers:
        - name: kured
          env:
            # Name the kubelet's own kubeconfig. kured itself uses its pod's account.
            - {name: KUBELET_KUBECONFIG, value: /etc/kubernetes/kubelet.conf}
            # A command takes the place of the sentinel file, so this one looks for that first.
            - name: KURED_REBOOT_SENTINEL_COMMAND
              value: >-
                sh -c 'test -f /var/run/reboot-required ||
                kubectl --kubeconfig "$KUBELET_KUBECONFIG" get node "$KURED_NODE_ID"
                --output jsonpath="{.status.conditions[?(@.type==\"RemediationNeeded\")].status} {.metadata.annotations.nodeagent/hand-over}" |
                grep -q "^True .*`cat /proc/sys/kernel/random/boot_id`"'
            - {name: KURED_PERIOD, value: 5m}
            # A node that cannot stop pods never finishes its drain.
            - {name: KURED_DRAIN_TIMEOUT, value: 10m}
            - {name: KURED_FORCE_REBOOT, value: "true"}
            # After a reboot that does not cure, kured's pod may not start, and so would keep the cluster's one lock.
            - {name: KURED_LOCK_TTL, value: 1h}
