#!/bin/sh
set -e
# The data in /var/lib/parley and its user stay, even after a purge.
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
	systemctl disable --now parley.service
fi
