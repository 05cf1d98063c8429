#!/bin/sh
# Makes the host service's credential for repair, and prints it as a kubeconfig.
set -eu
server=${1:?"give the API server's URL as the nodes know it"}
kubectl=${KUBECTL:-kubectl}
secret() { $kubectl --namespace nodeagent get secret nodeagent-host --output "jsonpath={.data.$1}"; }

$kubectl get namespace nodeagent >/dev/null 2>&1 || $kubectl create namespace nodeagent >&2
$kubectl apply --filename "$(dirname "$0")/credential.yaml" >&2
tries=30
until [ -n "$(secret token)" ]; do
  tries=$((tries - 1))
  [ $tries -gt 0 ] || { echo "the secret nodeagent-host got no token: check the controller manager" >&2 && exit 1; }
  sleep 1
done
cat <<END
apiVersion: v1
kind: Config
clusters: [{name: cluster, cluster: {server: "$server", certificate-authority-data: "$(secret 'ca\.crt')"}}]
users: [{name: nodeagent-host, user: {token: "$(secret token | base64 -d)"}}]
contexts: [{name: repair, context: {cluster: cluster, user: nodeagent-host}}]
current-context: repair
END
