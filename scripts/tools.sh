# Sourced by the other scripts. Installs PyTorch, the servers and the linters once, outside the checkout.
tools="${FEEDTUNE_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/feedtune-test}"
golangci_version=2.12.2
mkdir -p "$tools"

if ! cmp -s scripts/requirements.txt "$tools/venv/requirements.txt"; then
  echo "== installing PyTorch and the Python linters into $tools/venv"
  python3 -m venv "$tools/venv"
  "$tools/venv/bin/python" -m pip install --quiet "$(grep '^uv==' scripts/requirements.txt)"
  "$tools/venv/bin/uv" pip install --quiet --system-certs \
    --python "$tools/venv/bin/python" -r scripts/requirements.txt
  cp scripts/requirements.txt "$tools/venv/requirements.txt"
fi

# Only its list of settings is read, so it goes without its dependencies.
if [ ! -d "$tools/sources/ultralytics" ]; then
  "$tools/venv/bin/uv" pip install --quiet --system-certs --python "$tools/venv/bin/python" \
    --no-deps --target "$tools/sources" ultralytics==8.4.190
fi

if [ "$("$tools/bin/golangci-lint" version --short 2>/dev/null)" != "$golangci_version" ]; then
  echo "== building golangci-lint into $tools/bin"
  GOBIN="$tools/bin" go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version" 2>&1 |
    { grep -v '^go: downloading' || true; }
fi

conda_packages="seaweedfs=4.18 libjpeg-turbo=3.2.0"
if [ "$(cat "$tools/conda/packages" 2>/dev/null)" != "$conda_packages" ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "the tests need micromamba, mamba or conda, to install $conda_packages" >&2; exit 1; }
  echo "== installing $conda_packages into $tools/conda"
  rm -rf "$tools/conda"
  # shellcheck disable=SC2086
  "$conda" create --quiet --yes --prefix "$tools/conda" --override-channels --channel conda-forge $conda_packages >/dev/null
  echo "$conda_packages" >"$tools/conda/packages"
fi

# from_debian FILE PACKAGE... installs the packages unless the file is there.
from_debian() {
  [ ! -e "$1" ] || return 0
  shift
  echo "== installing Debian's $*"
  local as_root=()
  [ "$(id -u)" -eq 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  DEBIAN_FRONTEND=noninteractive "${as_root[@]}" apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}
from_debian "$(command -v chromium)" chromium fonts-dejavu-core
from_debian /usr/sbin/slurmctld slurm-wlm munge

# with_turbojpeg COMMAND... lets a build with the tag turbojpeg find that library.
with_turbojpeg() {
  CGO_CFLAGS="-O2 -I$tools/conda/include" CGO_LDFLAGS="-L$tools/conda/lib -Wl,-rpath,$tools/conda/lib" "$@"
}

export FEEDTUNE_TEST_TOOLS="$tools"
