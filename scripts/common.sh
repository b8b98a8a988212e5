# shellcheck shell=bash disable=SC2034 # the scripts that source this file use its variables
# What the scripts here share: packages, the cache, and build folders under build/.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
VENV_PYTHON=$ROOT/build/python/bin/python3
JOBS=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)

BUILD_PACKAGES=(build-essential autoconf automake libtool pkg-config libcjson-dev zlib1g-dev libxxhash-dev
    libprotobuf-c-dev protobuf-c-compiler ocl-icd-opencl-dev libclblast-dev)
TEST_PACKAGES=(bash-completion check locales python3-venv libonnx-testdata pocl-opencl-icd oclgrind)
SYSTEM_TEST_PACKAGES=(bash-completion check locales python3-jsonschema python3-numpy python3-pytest
    python3-pytest-xdist)
LINT_PACKAGES=(git check clang clang-format clang-tidy shellcheck python3-venv)
ONNXRUNTIME_VERSION=1.24.2
INTEL_OPENCL_VERSION=2026.2.0

say() {
    printf '== %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 2
}

if [[ $OSTYPE == darwin* ]]; then
    # shellcheck source=scripts/homebrew.sh
    . "$ROOT/scripts/homebrew.sh"
fi

# Installs those of the named Debian packages that are missing, or a Mac's counterparts. Elsewhere it only lists them.
need_packages() {
    if [[ $OSTYPE == darwin* ]]; then
        need_homebrew_packages "$@"
        return
    fi
    if ! command -v apt-get >/dev/null; then
        say "This needs your system's versions of these Debian packages: $*"
        return
    fi
    local package missing=() apt
    # Two scripts may run at once, and apt does not wait for its own lock.
    apt=(flock "$ROOT/scripts/common.sh" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing with apt-get: ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "sudo was not found. Install those packages as root, then run this again."
        apt=(sudo "${apt[@]}")
    fi
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

# A short name for the text on standard input.
checksum() {
    cksum | tr ' ' -
}

# Sets MIAI_TEST_CACHE to the folder that all checkouts share, or to one under build/ if that cannot be written.
need_cache() {
    local folder=${MIAI_TEST_CACHE:-${XDG_CACHE_HOME:-${HOME:-$ROOT/build}/.cache}/miai-tests}
    if ! mkdir -p -- "$folder" 2>/dev/null || [[ ! -w $folder ]]; then
        say "Cannot write in $folder, so the cache is in $ROOT/build/cache"
        folder=$ROOT/build/cache
        mkdir -p "$folder"
    fi
    MIAI_TEST_CACHE=$(CDPATH="" cd -- "$folder" && pwd -P)
    export MIAI_TEST_CACHE
}

# Puts ccache before each installed compiler on the path. Paths in the checkout count as relative, so that another
# checkout finds the same results.
use_ccache() {
    need_packages ccache
    command -v ccache >/dev/null || return 0
    need_cache
    local compiler links=$ROOT/build/ccache
    mkdir -p "$links"
    for compiler in cc c++ gcc clang aarch64-linux-gnu-gcc; do
        if [[ ! -e $links/$compiler ]] && command -v "$compiler" >/dev/null; then
            ln -sf "$(command -v ccache)" "$links/$compiler"
        fi
    done
    export PATH=$links:$PATH CCACHE_DIR=${CCACHE_DIR:-$MIAI_TEST_CACHE/ccache} CCACHE_BASEDIR=$ROOT CCACHE_NOHASHDIR=1
}

# need_venv LINK REQUIREMENTS links to a Python environment in the cache that has the packages of that file.
need_venv() {
    cmp -s "$2" "$1/installed.txt" && [[ -x $1/bin/python3 ]] && return
    need_cache
    local folder
    folder=$MIAI_TEST_CACHE/python/$(python3 -c 'import sys; print(sys.base_prefix, sys.version)' | cat - "$2" | checksum)
    if ! cmp -s "$2" "$folder/installed.txt"; then
        say "Installing ${2#"$ROOT"/} into $folder"
        python3 -m venv --clear "$folder"
        quietly "$folder/bin/pip" install -r "$2"
        cp "$2" "$folder/installed.txt"
    fi
    rm -rf "$1"
    mkdir -p "${1%/*}"
    ln -s "$folder" "$1"
}

need_test_venv() {
    need_cache
    need_venv "$ROOT/build/python" "$ROOT/tests/requirements.txt"
}

# Sets MIAI_TEST_ONNXRUNTIME to a prefix with the real ONNX Runtime's headers and library, which come from conda-forge.
# Without Linux or micromamba it stays unset, and the tests that need it are skipped.
find_onnxruntime() {
    [[ -z ${MIAI_TEST_ONNXRUNTIME:-} && $OSTYPE == linux* ]] || return 0
    need_cache
    local folder=$MIAI_TEST_CACHE/onnxruntime-$ONNXRUNTIME_VERSION
    if [[ ! -f $folder/installed ]]; then
        if ! command -v micromamba >/dev/null; then
            say "micromamba was not found, so what needs the real ONNX Runtime is skipped"
            return
        fi
        say "Installing ONNX Runtime into $folder"
        rm -rf "$folder"
        quietly micromamba create --yes --prefix "$folder" -c conda-forge "onnxruntime-cpp=$ONNXRUNTIME_VERSION=*cpu"
        touch "$folder/installed"
    fi
    export MIAI_TEST_ONNXRUNTIME=$folder
}

# Sets MIAI_TEST_NVIDIA to a prefix with NVIDIA's compilers and headers, from tests/nvidia-requirements.txt: bin/ptxas,
# lib/libnvrtc.so.13, and CUDA's and CuTe's headers in include. Without Linux it stays unset.
find_nvidia_tools() {
    [[ -z ${MIAI_TEST_NVIDIA:-} && $OSTYPE == linux* ]] || return 0
    need_test_venv
    local requirements=$ROOT/tests/nvidia-requirements.txt folder
    folder=$MIAI_TEST_CACHE/nvidia-$(checksum <"$requirements")
    if [[ ! -f $folder/installed ]]; then
        say "Installing NVIDIA's compilers into $folder"
        rm -rf "$folder"
        quietly "$VENV_PYTHON" -m pip install --no-deps --no-compile --target "$folder/wheels" -r "$requirements"
        mv "$folder"/wheels/nvidia/cu13/{bin,lib,include} "$folder"
        mv "$folder"/wheels/cutlass_library/source/include/{cute,cutlass} "$folder/include"
        rm -rf "$folder/wheels" "$folder"/lib/*.alt.so*
        touch "$folder/installed"
    fi
    export MIAI_TEST_NVIDIA=$folder
}

# Its Clang 15 fits its device libraries for AMD and NVIDIA. Elsewhere the tests that need those are skipped.
is_debian_12() {
    grep -qs '^12\.' /etc/debian_version
}

need_amd_compiler() {
    ! is_debian_12 || need_packages clang-15 rocm-device-libs
}

# unpack_packages FOLDER PACKAGE... extracts Debian packages without installing them, unless that was done before.
unpack_packages() {
    local folder=$1 package
    shift
    [[ ! -f $folder/installed ]] || return 0
    say "Unpacking $1 into $folder"
    rm -rf "$folder"
    mkdir -p "$folder"
    (cd "$folder" && quietly apt-get download "$@")
    for package in "$folder"/*.deb; do
        dpkg --extract "$package" "$folder"
        rm "$package"
    done
    touch "$folder/installed"
}

# Installs what compiles OpenCL for NVIDIA, and sets MIAI_TEST_OCLOC to a root with Intel's compiler. That one is only
# unpacked, since its package would also register a driver.
find_other_gpu_compilers() {
    is_debian_12 && [[ -z ${MIAI_TEST_OCLOC:-} && $HOSTTYPE == x86_64 ]] || return 0
    need_packages clang-15 libclc-15 libclc-15-dev libclang-cpp14
    need_cache
    export MIAI_TEST_OCLOC=$MIAI_TEST_CACHE/ocloc-22.43
    unpack_packages "$MIAI_TEST_OCLOC" intel-opencl-icd libigc1 libigdfcl1 libigdgmm12 libllvmspirvlib14 \
        libopencl-clang14
}

# Sets MIAI_TEST_RUSTICL and MIAI_TEST_INTEL_OPENCL to the libraries of two more OpenCL drivers. Both stay in the cache,
# so that no program finds them by itself.
find_other_opencl_drivers() {
    need_cache
    local folder=$MIAI_TEST_CACHE/mesa-22.3
    if is_debian_12 && [[ -z ${MIAI_TEST_RUSTICL:-} ]]; then
        need_packages libclc-15 libclang-cpp15 libllvmspirvlib15 libdrm-amdgpu1 libdrm-nouveau2 libdrm-radeon1 libelf1 \
            libsensors5
        unpack_packages "$folder" mesa-opencl-icd
        MIAI_TEST_RUSTICL=$(echo "$folder"/usr/lib/*/libRusticlOpenCL.so.1)
        export MIAI_TEST_RUSTICL
    fi
    [[ -z ${MIAI_TEST_INTEL_OPENCL:-} && $OSTYPE == linux* && $HOSTTYPE == x86_64 ]] || return 0
    command -v micromamba >/dev/null || return 0
    folder=$MIAI_TEST_CACHE/intel-opencl-$INTEL_OPENCL_VERSION
    if [[ ! -f $folder/installed ]]; then
        say "Installing Intel's OpenCL runtime into $folder"
        rm -rf "$folder"
        quietly micromamba create --yes --prefix "$folder" -c conda-forge "intel-opencl-rt=$INTEL_OPENCL_VERSION"
        touch "$folder/installed"
    fi
    export MIAI_TEST_INTEL_OPENCL=$folder/lib/intel-ocl-cpu/libintelocl.so
}

# Tests change folders, so MIAI_TEST_DATA must be absolute.
resolve_test_data() {
    [[ -n ${MIAI_TEST_DATA:-} ]] || return 0
    [[ -d $MIAI_TEST_DATA ]] || die "MIAI_TEST_DATA names '$MIAI_TEST_DATA', which is not a folder"
    MIAI_TEST_DATA=$(CDPATH="" cd -- "$MIAI_TEST_DATA" && pwd -P)
}

# Makes the configure script. Later, make itself keeps it up to date.
bootstrap() {
    if [[ $ROOT == *[[:space:]\"\'\`\$\#\&\\:\;]* ]]; then
        die "libtool cannot build in '$ROOT'. Move it to a path without spaces, quotes or any of \$ # & \\ : ;"
    fi
    [[ -x $ROOT/configure && -f $ROOT/Makefile.in ]] || quietly autoreconf --install "$ROOT"
}

# configure_in FOLDER [OPTION...] configures a build folder, unless that was done before.
configure_in() {
    local folder=$1
    shift
    bootstrap
    [[ -f $folder/Makefile ]] && return
    mkdir -p "$folder"
    (cd "$folder" && quietly "$ROOT/configure" "$@")
}

# make_in FOLDER [TARGET...]
make_in() {
    make --silent --no-print-directory -j"$JOBS" -C "$@"
}
