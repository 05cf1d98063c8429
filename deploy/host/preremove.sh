#!/bin/sh
# dpkg says "remove" and rpm says 0 when the package is being removed and not upgraded.
case $1 in
  remove | 0) [ ! -d /run/systemd/system ] || systemctl disable --now nodeagent.service ;;
esac
