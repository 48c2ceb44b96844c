#!/bin/sh
set -e
getent passwd parley >/dev/null || useradd --system --user-group --home-dir /var/lib/parley --shell /usr/sbin/nologin parley
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	# A first install starts nothing, since the first start fixes the instance's name.
	systemctl try-restart parley.service
fi
