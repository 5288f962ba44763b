#!/bin/sh
# Runs the op tests with our library under qemu-user, against stock on the host. Needs Debian on x86-64, with
# qemu-user and gcc-aarch64-linux-gnu.
#
#   tools/test_emulated.sh aarch64 [PYTEST_ARGUMENTS]    cross-compiled, on the NEON path, as the CPU $ARM_CPU
#   tools/test_emulated.sh no-avx [PYTEST_ARGUMENTS]     the built library, on a CPU without AVX
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-.venv/bin/python}
work=$PWD/build/aarch64

# An aarch64 Python for the tests' worker, unpacked without touching the system's packages.
unpack_python() {
  mkdir -p "$work/apt/lists/partial" "$work/apt/archives/partial" "$work/root"
  : >"$work/apt/status"
  set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$work/apt" \
    -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt"
  apt-get "$@" update
  apt-get "$@" install --download-only --no-install-recommends python3 libstdc++6
  for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$work/root"; done
  [ -e "$work/root/lib" ] || ln -s usr/lib "$work/root/lib"
  "$python" -m pip install --quiet --target "$work/root/usr/lib/python3/dist-packages" --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --python-version "$(readlink "$work/root/usr/bin/python3" | tr -d a-z)" \
    "numpy==$("$python" -c 'import numpy; print(numpy.__version__)')" cffi ml_dtypes
  touch "$work/unpacked"
}

target=${1:?usage: tools/test_emulated.sh aarch64|no-avx [PYTEST_ARGUMENTS]}
shift
case $target in
  aarch64)
    [ -e "$work/unpacked" ] || unpack_python
    PATH=$(cd "$(dirname "$python")" && pwd):$PATH
    cmake -S c_api -B "$work/core" -G Ninja -DTFC_WERROR=ON -DCMAKE_SYSTEM_NAME=Linux \
      -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
      -DCMAKE_CXX_COMPILER=NOTFOUND
    cmake --build "$work/core"
    export PYTFC_LIBRARY="$work/core/lib/libtensorflow.so.2"
    export PYTFC_WORKER_PYTHON="qemu-aarch64 -cpu ${ARM_CPU:-cortex-a72} -L $work/root $work/root/usr/bin/python3"
    ;;
  no-avx) export PYTFC_WORKER_PYTHON="qemu-x86_64 -cpu Nehalem -E OPENBLAS_CORETYPE=Nehalem $python" ;;
  *) echo "unknown target: $target" >&2 && exit 2 ;;
esac
[ $# -gt 0 ] || set -- tests/ops
exec "$python" -m pytest -k "not avx2 and not baseline" "$@"
