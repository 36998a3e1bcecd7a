#!/bin/sh
# python_env.sh FOLDER REQUIREMENTS: makes a virtual environment with exactly those pins, unless it has them.
set -eu
folder=$1 requirements=$2

cmp -s "$requirements" "$folder/requirements.txt" && exit 0
"$(dirname "$0")/setup.sh" python
echo "Installing $requirements into $folder"
python3 -m venv --clear "$folder"
"$folder/bin/python" -m pip install --quiet --requirement "$requirements"
# OpenVINO works without this package, and with it would report every import.
if "$folder/bin/python" -m pip show --quiet openvino-telemetry 2>/dev/null; then
  "$folder/bin/python" -m pip uninstall --quiet --yes openvino-telemetry
fi
cp "$requirements" "$folder/requirements.txt"
