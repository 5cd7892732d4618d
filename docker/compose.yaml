# Three SSH servers on this machine's loopback. docs/hosts.md has the steps.
name: ptc-ssh

x-sshd: &sshd
  environment:
    AUTHORIZED_KEYS: ${AUTHORIZED_KEYS:?set it to the text of your public key}

services:
  python:
    <<: *sshd
    build: { context: ., target: python }
    ports: ["127.0.0.1:2201:22"]
    volumes: ["python-keys:/etc/ssh/keys", "python-workspace:/workspace"]

  bare:
    <<: *sshd
    build: { context: ., target: bare }
    ports: ["127.0.0.1:2202:22"]
    volumes: ["bare-keys:/etc/ssh/keys", "bare-workspace:/workspace"]

  jump:
    <<: *sshd
    build: { context: ., target: jump }
    ports: ["127.0.0.1:2200:22"]
    volumes: ["jump-keys:/etc/ssh/keys"]

# Host keys are made at the first start and kept, so that known_hosts stays right when a container is replaced.
volumes:
  python-keys:
  python-workspace:
  bare-keys:
  bare-workspace:
  jump-keys:
