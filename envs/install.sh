#!/usr/bin/env bash
# Build one environment. Their pins conflict, so each gets a folder of its own.
#
#   envs/install.sh frhpc|vllm|kev|ollama FOLDER
#
# PYTHON names the interpreter (kev needs 3.12 or 3.13), and CONDA the program that builds Ollama's.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
name=${1:-}
prefix=${2:-}

fail() {
    echo "$1" >&2
    exit 2
}

first_of() {
    for program in "$@"; do
        command -v "$program" && return
    done
    return 1
}

[[ $name =~ ^(frhpc|vllm|kev|ollama)$ && -n $prefix ]] ||
    fail "Usage: $0 frhpc|vllm|kev|ollama FOLDER"
[[ $prefix == /* ]] || prefix=$PWD/$prefix

case $name in
ollama)
    conda=${CONDA:-$(first_of micromamba mamba conda)} ||
        fail "Ollama's environment needs micromamba, mamba or conda. Install one, or set CONDA."
    "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge \
        --file "$here/ollama.txt"
    ;;
kev)
    python=${PYTHON:-$(first_of python3.13 python3.12)} ||
        fail "kev needs Python 3.12 or 3.13. Load its module, or set PYTHON."
    ;;
frhpc)
    [[ -e $here/../pyproject.toml ]] || fail "frhpc's own environment is built from a checkout."
    ;;
esac

if [[ $name != ollama ]]; then
    "${python:-${PYTHON:-python3}}" -m venv "$prefix"
    (cd "$here" && "$prefix/bin/pip" install --requirement "$name.txt")
fi

if [[ $name == frhpc ]]; then
    echo "Done. The command is $prefix/bin/frhpc."
else
    echo "Done. In the server's table of your job file, set: env = \"$prefix\""
fi
