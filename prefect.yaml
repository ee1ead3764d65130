# Registers videoqa/livlr on a process work pool. livlr must be installed where the worker runs: no code is pulled.
#
#   prefect work-pool create livlr --type process
#   prefect deploy --all
#   prefect worker start --pool livlr --limit 1
name: livlr
pull: []

deployments:
  - name: livlr
    entrypoint: livlr.flows.deployment.videoqa
    work_pool:
      name: livlr
