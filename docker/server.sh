#!/usr/bin/env bash
# Runs the Prefect server and its UI. Arguments go to `prefect server start`, which listens on 127.0.0.1 by default.
set -euo pipefail
# shellcheck source=docker/environment.sh
source "$(dirname "$0")/environment.sh"

export PREFECT_SERVER_API_AUTH_STRING=$PREFECT_API_AUTH_STRING
export PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=http://127.0.0.1
export PREFECT_SERVER_UI_API_URL=/api
export PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false
export PREFECT_SERVER_UI_STATIC_DIRECTORY=${PREFECT_HOME:-$HOME/.prefect}/ui
# One at a time, the server would record tasks far more slowly than a cached run makes them.
export PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE=100
export PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE=100
exec prefect server start "$@"
