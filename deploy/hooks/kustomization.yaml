# A Job that runs 'nodeagent cleanup --only-quarantine' once the agents have lost the right to lift their taints.
# Helm makes these objects in this order. So does 'make deploy', on a machine that cannot run the program itself.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../components/quarantine/taint, rbac.yaml, job.yaml]
patches:
  # The Job's policy is the agent's, except that the Job may change any node, and may only lift the taint.
  - target: {kind: ValidatingAdmissionPolicy}
    patch: |
      - {op: replace, path: /metadata/name, value: nodeagent-lift-taints}
      - op: replace
        path: /spec/matchConditions
        value: [{name: from-the-job, expression: "request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent-lift-taints'"}]
      - {op: replace, path: /spec/validations/0/message, value: this account may only lift nodeagent's taint}
      - {op: replace, path: /spec/validations/0/expression, value: "variables.ours.all(t, t in variables.was)"}
  - target: {kind: ValidatingAdmissionPolicyBinding}
    patch: |
      - {op: replace, path: /metadata/name, value: nodeagent-lift-taints}
      - {op: replace, path: /spec/policyName, value: nodeagent-lift-taints}
