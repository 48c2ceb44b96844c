# The Debian package. make release sets the variables.
name: parley
version: ${VERSION}
arch: ${ARCH}
section: database
priority: optional
maintainer: The Parley maintainers
license: Apache-2.0
description: Central auditing of databases, and exactly-once dialogs between services
depends: [passwd]
recommends: [ca-certificates]
umask: 0o022
contents:
  - {src: "${UNPACKED}/parley", dst: /usr/bin/parley, expand: true}
  - {src: infra/package/parley.service, dst: /usr/lib/systemd/system/parley.service}
  - {src: infra/package/parley.yaml, dst: /etc/parley/parley.yaml, type: config}
  - {src: infra/package/environment, dst: /etc/parley/environment, type: config, file_info: {mode: 0o600}}
  - {src: docs/*.*, dst: /usr/share/doc/parley/}
  - {src: LICENSE, dst: /usr/share/doc/parley/copyright}
scripts:
  postinstall: infra/package/postinstall.sh
  preremove: infra/package/preremove.sh
