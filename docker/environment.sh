# shellcheck shell=bash
# What the server and the worker share. Whoever can reach Prefect's API can make the worker run any command.
: "${LIVLR_PASSWORD:?Set LIVLR_PASSWORD: the API is never served without one}"
export PREFECT_API_AUTH_STRING=livlr:$LIVLR_PASSWORD
export DO_NOT_TRACK=1
export PREFECT_SERVER_ANALYTICS_ENABLED=false
export PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false
export PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false
