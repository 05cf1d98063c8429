#!/bin/sh
[ "$1" != purge ] || rm -rf /var/lib/nodeagent
[ ! -d /run/systemd/system ] || systemctl daemon-reload
