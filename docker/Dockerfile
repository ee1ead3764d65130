# Targets: worker (the default), allennlp and detectron2. Build from the repository's root.
# torch's wheels bring their own CUDA libraries, so the host needs only a driver and NVIDIA's container toolkit.

FROM python:3.10.16-slim-bookworm AS python310

FROM mambaorg/micromamba:2.9.0 AS micromamba

FROM python:3.14.8-slim-bookworm AS base
RUN useradd --uid 1000 --create-home livlr \
    && install --directory --owner livlr --group livlr /opt/env /opt/allennlp /store /runs /weights
ENV PATH=/opt/env/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LIVLR_ROOT=/runs \
    LIVLR_STORE=/store \
    LIVLR_CACHE=/weights/livlr \
    HF_HOME=/weights/huggingface
COPY --chown=livlr:livlr . /opt/livlr
USER 1000
WORKDIR /runs
CMD ["/opt/livlr/docker/worker.sh", "--with-healthcheck"]

FROM base AS detectron2
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN /opt/livlr/docker/install.sh detectron2 /opt/env cuda && micromamba clean --all --yes

FROM base AS native
RUN /opt/livlr/docker/install.sh worker /opt/env

# Runs use it with the overrides roles.engine=allennlp and roles.python=/opt/allennlp/bin/python.
FROM native AS allennlp
COPY --from=python310 /usr/local/bin/python3.10 /usr/local/bin/
COPY --from=python310 /usr/local/lib/libpython3.10.so.1.0 /usr/local/lib/
COPY --from=python310 /usr/local/lib/python3.10 /usr/local/lib/python3.10
RUN livlr models engine --folder /opt/allennlp

FROM native AS worker
