# Cross-compiles on the build machine's own CPU. cubuild mounts the target's toolchain, read-only,
# as cubuild.lock pins it. qemu-user runs the tests.
ARG BASE
FROM ${BASE}
USER 0
RUN missing=; \
    command -v make >/dev/null || missing="make"; \
    command -v qemu-aarch64-static >/dev/null || missing="$missing qemu-user-static"; \
    [ -z "$missing" ] || { \
        apt-get update -qq && \
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing && \
        rm -rf /var/lib/apt/lists/*; }
