# Sourced by the other scripts. It installs what the tests need into one cache folder, and needs no root.
tools="${FEEDTUNE_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/feedtune-test}"
export FEEDTUNE_TEST_TOOLS="$tools"

conda_packages="golangci-lint=2.12.2 seaweedfs=4.18 libjpeg-turbo=3.2.0 kubernetes-server=1.34.3 etcd=3.4.16"
# conda-forge has no Chromium, and its Slurm cannot load its own plugins.
debian_packages="chromium fonts-dejavu-core slurm-wlm munge"
debian_programs="chromium munge munged slurmctld slurmd slurmstepd sbatch scancel scontrol sinfo squeue srun"

describe_venv() { echo "PyTorch, trainers and Python linters from PyPI, as in scripts/requirements.txt (about 6 GB)"; }
recipe_venv() { cat scripts/requirements.txt; }
install_venv() {
  python3 -m venv "$tools/venv"
  local python="$tools/venv/bin/python"
  "$python" -m pip install --quiet --disable-pip-version-check "$(grep '^uv==' scripts/requirements.txt)"
  echo opencv-python >"$tools/venv/excluded" # Ultralytics asks for this build, which needs a desktop's libraries
  "$tools/venv/bin/uv" pip install --quiet --system-certs --python "$python" --excludes "$tools/venv/excluded" -r scripts/requirements.txt
  # Without bytecode every start would compile these, and a protected script's is discarded.
  env -u PYTHONDONTWRITEBYTECODE KERAS_BACKEND=jax KERAS_HOME="$tools/venv" YOLO_OFFLINE=true YOLO_CONFIG_DIR="$tools/venv" "$python" -c 'import torch._dynamo, torch.distributed.run, torch.utils.tensorboard, torchvision.transforms.v2
import boto3, datasets, grain.python, jax, litdata, monai.data, pyarrow.parquet, scipy.stats, timm, ultralytics.data, webdataset
import accelerate, hydra, keras, lightning.pytorch.cli, torchdata.stateful_dataloader, ultralytics.models.yolo.detect
from transformers import BertModel, Trainer'
}

oldest_packages="torch==2.0.1 numpy==1.26.4" newest_packages="torch==2.16.0 numpy==2.4.6"
describe_oldest() { echo "$oldest_packages from PyPI, the oldest PyTorch that the docs name (about 4 GB)"; }
describe_newest() { echo "$newest_packages from PyPI (about 5 GB)"; }
recipe_oldest() { echo "$oldest_packages"; }
recipe_newest() { echo "$newest_packages"; }
install_oldest() { install_pytorch oldest "$oldest_packages"; }
install_newest() { install_pytorch newest "$newest_packages"; }
install_pytorch() {
  "$tools/venv/bin/uv" venv --quiet --clear --python "$tools/venv/bin/python" "$tools/$1"
  install_into "$@"
}
install_into() {
  set -f # an extra, as in lerobot[training], is no pattern
  # shellcheck disable=SC2086
  "$tools/venv/bin/uv" pip install --quiet --system-certs --python "$tools/$1/bin/python" --excludes "$tools/venv/excluded" $2
  env -u PYTHONDONTWRITEBYTECODE "$tools/$1/bin/python" -c 'import torch._dynamo, torch.distributed.run'
}

# The heavy stacks of the scoreboard pin versions that the main environment cannot have.
stacks_packages="torch==2.11.0 torchvision==0.26.0 fastai==2.8.12 skorch==1.4.0 sentence-transformers[train]==6.3.0
transformers==5.27.1 open-clip-torch[training]==4.3.0 nnunetv2==2.7.0 submitit==1.5.4"
lerobot_packages="lerobot[training]==0.7.1" python314_packages="torch==2.11.0 torchvision==0.26.0"
describe_stacks() { echo "fastai, skorch, sentence-transformers, open_clip, nnU-Net and submitit from PyPI (about 1 GB more)"; }
describe_lerobot() { echo "$lerobot_packages from PyPI, on conda-forge's Python 3.12 and FFmpeg (about 6 GB)"; }
describe_python314() { echo "$python314_packages from PyPI, on conda-forge's Python 3.14, with conda (about 2 GB more)"; }
recipe_stacks() { echo "$stacks_packages"; }
recipe_lerobot() { echo "$lerobot_packages"; }
recipe_python314() { echo "$python314_packages"; }
install_stacks() { install_pytorch stacks "$stacks_packages"; }
install_lerobot() { conda_create lerobot python=3.12 ffmpeg=7 && install_into lerobot "$lerobot_packages"; }
describe_python39() { echo "$oldest_packages from PyPI, on conda-forge's Python 3.9 (about 2 GB more)"; }
recipe_python39() { echo "$oldest_packages"; }
install_python39() { conda_create python39 python=3.9 && install_into python39 "$oldest_packages"; }
install_python314() { conda_create python314 python=3.14 conda && install_into python314 "$python314_packages"; }

describe_conda() { echo "$conda_packages from conda-forge"; }
recipe_conda() { echo "$conda_packages"; }
# shellcheck disable=SC2086
install_conda() { conda_create conda $conda_packages; }
conda_create() {
  local conda prefix="$tools/$1"
  shift
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "the tests need micromamba, mamba or conda, to install $*" >&2; return 1; }
  rm -rf "$prefix"
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null
}

describe_turbojpeg() { echo "Debian's static libjpeg-turbo, for the wheel"; }
recipe_turbojpeg() { cat scripts/get-turbojpeg.sh; }
install_turbojpeg() { scripts/get-turbojpeg.sh "$tools/turbojpeg"; }

# system_programs prints the paths of those that are installed already.
# shellcheck disable=SC2086
system_programs() { PATH=/usr/local/bin:/usr/bin:/usr/sbin command -v $debian_programs || true; }
describe_debian() { echo "Debian's $debian_packages, unpacked there, unless the system has them"; }
recipe_debian() { echo "$debian_packages $debian_programs" && system_programs; }
install_debian() {
  local root="$tools/debian" program package
  rm -rf "$root"
  mkdir -p "$root/run" "$root/apt/lists/partial" "$root/apt/archives/partial"
  if [ "$(system_programs | wc -l)" -lt "$(wc -w <<<"$debian_programs")" ]; then
    local apt=(apt-get -qq -o "Dir::State::Lists=$root/apt/lists" -o "Dir::Cache=$root/apt" -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    # shellcheck disable=SC2086
    "${apt[@]}" install --yes --download-only --no-install-recommends $debian_packages >/dev/null
    for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  fi
  rm -rf "$root/apt"
  echo '<fontconfig><dir>/usr/share/fonts</dir><dir prefix="relative">usr/share/fonts</dir></fontconfig>' >"$root/fonts.conf"
  cat >"$root/start" <<'EOF'
#!/bin/sh
# Runs the program whose name this link has: the unpacked one, or else the system's.
root=$(dirname "$(dirname "$0")")
libraries="$root/usr/lib/$(uname -m)-linux-gnu"
export LD_LIBRARY_PATH="$libraries:$libraries/pulseaudio:$libraries/slurm-wlm:$root/lib/$(uname -m)-linux-gnu" FONTCONFIG_FILE="$root/fonts.conf"
find_program() { PATH="$root/usr/lib/chromium:$root/usr/bin:$root/usr/sbin:/usr/local/bin:/usr/bin:/usr/sbin" command -v "$1"; }
exec "$(find_program "${0##*/}-wlm" || find_program "${0##*/}")" "$@" # Debian gives Slurm's daemons that ending
EOF
  chmod +x "$root/start"
  for program in $debian_programs; do ln -s ../start "$root/run/$program"; done
}

# install_tools PART... says what is missing or out of date, and then installs those side by side.
install_tools() {
  local part missing=() jobs=() job status=0
  for part in "$@"; do
    "recipe_$part" | cmp -s - "$tools/$part/recipe" || missing+=("$part")
  done
  [ "${#missing[@]}" -gt 0 ] || return 0
  echo "== installing into $tools:"
  for part in "${missing[@]}"; do echo "   $("describe_$part")"; done
  mkdir -p "$tools"
  for part in "${missing[@]}"; do
    (set -e; "install_$part"; "recipe_$part" >"$tools/$part/recipe") &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=$?; done
  return "$status"
}

# install_ffcv_headers is the one step that changes the system: FFCV's build looks for these there.
install_ffcv_headers() {
  local packages=(libturbojpeg0-dev libopencv-dev pkg-config) as_root=()
  [ ! -e /usr/include/turbojpeg.h ] || [ ! -e /usr/include/opencv4/opencv2/opencv.hpp ] || return 0
  [ "$(id -u)" -eq 0 ] || as_root=(sudo)
  echo "== to build FFCV, this will now run: ${as_root[*]} apt-get install ${packages[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}" >/dev/null
}

# install_compared_libraries runs here, since the test scripts see neither the user's proxy and certificates nor uv's cache.
install_compared_libraries() {
  FEEDTUNE_ENVIRONMENTS="$tools/environments" PATH="$tools/venv/bin:$PATH" go run ./cmd/feedtune compare --list --install
}

# with_turbojpeg COMMAND... lets a build with the tag turbojpeg find that library.
with_turbojpeg() { # with CGO_CFLAGS, Go would compile nearly every dependency again
  CPATH="$tools/conda/include" LIBRARY_PATH="$tools/conda/lib" LD_RUN_PATH="$tools/conda/lib" "$@"
}

install_tools venv conda debian turbojpeg
