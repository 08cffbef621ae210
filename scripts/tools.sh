# Sourced by the other scripts. Installs PyTorch and the linters once, outside the checkout.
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

if [ "$("$tools/bin/golangci-lint" version --short 2>/dev/null)" != "$golangci_version" ]; then
  echo "== building golangci-lint into $tools/bin"
  GOBIN="$tools/bin" go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version" 2>&1 |
    { grep -v '^go: downloading' || true; }
fi

export FEEDTUNE_TEST_PYTHON="$tools/venv/bin/python"
