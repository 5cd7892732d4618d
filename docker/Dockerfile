# SSH servers to try ptc-ssh on. Choose one with --target: bare, jump or python.
ARG BASE=debian:bookworm-slim

# A host with no Python.
FROM ${BASE} AS bare
# The package makes host keys, which every container of the image would share.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends openssh-server \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /etc/ssh/ssh_host_* \
    && useradd --create-home --shell /bin/bash --password '*' agent \
    && install -d -o agent -g agent /workspace
COPY start-sshd /usr/local/sbin/
EXPOSE 22
ENTRYPOINT ["/usr/local/sbin/start-sshd"]

# It forwards connections and runs nothing.
FROM bare AS jump
ENTRYPOINT ["/usr/local/sbin/start-sshd", "-o", "AllowTcpForwarding=local", "-o", "MaxSessions=0"]

FROM bare AS python
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 bubblewrap ripgrep \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
