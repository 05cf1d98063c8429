#!/bin/sh
# dpkg says "remove" and rpm says 0, where this is no upgrade.
case $1 in
  remove | 0) [ ! -d /run/systemd/system ] || systemctl disable --now nodeagent.service ;;
esac
