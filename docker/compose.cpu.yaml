# For a machine with no GPU: docker compose -f docker/compose.yaml -f docker/compose.cpu.yaml up
services:
  worker:
    environment:
      LIVLR_DEVICE: cpu
    deploy: !reset null
