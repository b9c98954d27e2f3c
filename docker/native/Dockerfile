# Compiles as the target itself would. The base image has the target's CPU, system and CUDA toolkit.
ARG BASE
FROM ${BASE}
USER 0
RUN { command -v make && command -v g++; } >/dev/null || { \
        apt-get update -qq && \
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends g++ make && \
        rm -rf /var/lib/apt/lists/*; }
