#!/usr/bin/env bash
# Installs livlr from this checkout into a new environment. The Dockerfile and CI both run it.
#
#   install.sh worker PREFIX                 a virtual environment, with Ray
#   install.sh detectron2 PREFIX cpu|cuda    a conda environment with Detectron2, made by micromamba
set -euo pipefail
source=$(dirname "$(dirname "$(realpath "$0")")")
prefix=$(realpath -m "$2")

case $1 in
worker)
    "python$(cat "$source/.python-version")" -m venv "$prefix"
    cp "$source/pins.txt" "$prefix/pins.txt"
    ;;
detectron2)
    # Without the override, a machine that has no GPU would refuse to install the CUDA build.
    CONDA_OVERRIDE_CUDA=12.9 micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
        python=3.12 "detectron2=0.6=$3*" pip
    # Detectron2 is compiled against conda's torch, so what conda installed keeps its version.
    "$prefix/bin/pip" list --format freeze | sed 's/^/^/; s/[-_]/[-_]/g; s/==.*/==/' |
        grep --invert-match --ignore-case --file - "$source/pins.txt" >"$prefix/pins.txt"
    ;;
*)
    echo "Usage: install.sh worker PREFIX, or install.sh detectron2 PREFIX cpu|cuda" >&2
    exit 2
    ;;
esac
"$prefix/bin/pip" install --quiet --constraint "$prefix/pins.txt" "${source}[ray]"
