#!/usr/bin/env bash
# Registers videoqa/livlr with the server at PREFECT_API_URL, and works on its runs one at a time.
# Arguments go to `prefect worker start`.
set -euo pipefail
# shellcheck source=docker/environment.sh
source "$(dirname "$0")/environment.sh"
: "${PREFECT_API_URL:?Set PREFECT_API_URL to the server}"

livlr serve --check
prefect work-pool create livlr --type process --overwrite
prefect --no-prompt deploy --all --prefect-file "$(dirname "$0")/../prefect.yaml"
export PREFECT_WORKER_WEBSERVER_HOST=127.0.0.1 PREFECT_WORKER_QUERY_SECONDS=2
exec prefect worker start --pool livlr --limit 1 "$@"
