#!/bin/sh
# The service is not enabled here: it may need settings in /etc/nodeagent/env first.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart nodeagent.service
fi
