# Installs $WHEEL into a new environment, which then borrows the tests' libraries.
set -e
"$PYTHON" -m venv --without-pip env
"$PYTHON" -m pip --python env/bin/python install --quiet --no-index "$WHEEL"
ls env/lib/*/site-packages
packages=$(echo env/lib/*/site-packages)
echo "$VIRTUAL_ENV"/lib/*/site-packages >"$packages/borrowed.pth"
