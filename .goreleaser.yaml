# 'make dist' runs this. Every time in the output is the commit's, so that one
# commit always gives the same bytes.
version: 2
project_name: nodeagent
snapshot:
  version_template: '{{ .Env.VERSION }}'
builds:
  - &build
    id: amd64
    main: ./cmd/nodeagent
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=false]
    ldflags: ['-s -w -X main.release={{ .Version }}']
    mod_timestamp: '{{ .CommitTimestamp }}'
    targets: [linux_amd64_v1]
  - <<: *build
    id: others
    skip: '{{ isEnvSet "ONLY_AMD64" }}'
    targets: [linux_arm64, linux_ppc64le, linux_s390x, darwin_amd64_v1, darwin_arm64, windows_amd64_v1]
archives:
  - format_overrides: [{goos: windows, formats: [zip]}]
    builds_info: &owned {owner: root, group: root, mode: 0755, mtime: '{{ .CommitDate }}'}
    files:
      - {src: LICENSE, info: &text {<<: *owned, mode: 0644}}
      - {src: README.md, info: *text}
      - {src: docs/*.md, info: *text}
nfpms:
  - formats: [deb, rpm]
    file_name_template: '{{ .ProjectName }}_{{ .Version }}_{{ .Arch }}'
    description: Finds Kubernetes nodes that say Ready but cannot start pods
    maintainer: The nodeagent maintainers
    license: Apache-2.0
    section: admin
    mtime: '{{ .CommitDate }}'
    rpm: {buildhost: nodeagent}
    contents:
      - {src: deploy/host/nodeagent.service, dst: /usr/lib/systemd/system/nodeagent.service, file_info: &plain {mode: 0644}}
      - {src: deploy/host/env, dst: /etc/nodeagent/env, type: config|noreplace, file_info: *plain}
      - {src: LICENSE, dst: /usr/share/doc/nodeagent/copyright, file_info: *plain}
      - {src: nodeagent, dst: /usr/bin/kubectl-nodeagent, type: symlink, file_info: {mode: 0777}}
    scripts:
      postinstall: deploy/host/postinstall.sh
      preremove: deploy/host/preremove.sh
      postremove: deploy/host/postremove.sh
checksum: {disable: true}
changelog: {disable: true}
release: {disable: true}
