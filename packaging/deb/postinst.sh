#!/bin/sh
# Neither enables nor restarts a unit: only the operator knows this machine's role.
set -e
getent passwd hearth >/dev/null || useradd --system --user-group --home-dir /var/lib/hearth --shell /usr/sbin/nologin hearth
if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
