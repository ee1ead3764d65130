"""Prefect tasks and flows over the pipeline's functions."""

import os

_NO_ANALYTICS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}

# Prefect reads these as it is imported, and every module that imports it is below this one.
os.environ.update(_NO_ANALYTICS | dict(os.environ))
