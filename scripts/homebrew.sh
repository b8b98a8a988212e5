# shellcheck shell=bash
# The Mac's side of common.sh: Homebrew's packages, and under build/deps what it lacks. Keep to bash 3.2.

DEPS=$ROOT/build/deps
PTHREADPOOL_COMMIT=4fe0e1e183925bf8cfa6aae24237e724a96479b8
FXDIV_COMMIT=b408327ac2a15ec3e43352421954f5b1967701d1

export LIBTOOLIZE=glibtoolize
export CPPFLAGS="-I$DEPS/include ${CPPFLAGS:-}" LDFLAGS="-L$DEPS/lib ${LDFLAGS:-}"

need_formula() {
    brew list --versions "$1" >/dev/null && return
    say "Installing with Homebrew: $1"
    brew install --quiet "$1"
}

# fetch_source REPOSITORY COMMIT
fetch_source() {
    local folder=$DEPS/source/$1
    git init --quiet "$folder"
    git -C "$folder" fetch --quiet --depth 1 "https://github.com/Maratyszcza/$1.git" "$2"
    git -C "$folder" checkout --quiet "$2"
}

# It is linked statically, so nothing under build/deps is needed at run time.
need_pthreadpool() {
    [[ -f $DEPS/lib/libpthreadpool.a ]] && return
    need_formula cmake
    say "Building pthreadpool in $DEPS"
    fetch_source pthreadpool "$PTHREADPOOL_COMMIT"
    fetch_source FXdiv "$FXDIV_COMMIT"
    quietly cmake -S "$DEPS/source/pthreadpool" -B "$DEPS/objects" -DFXDIV_SOURCE_DIR="$DEPS/source/FXdiv" \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$DEPS" -DCMAKE_POLICY_VERSION_MINIMUM=3.5 \
        -DPTHREADPOOL_LIBRARY_TYPE=static -DPTHREADPOOL_BUILD_TESTS=OFF -DPTHREADPOOL_BUILD_BENCHMARKS=OFF
    quietly cmake --build "$DEPS/objects" --target install
}

# Takes Debian's names. Of those not listed, macOS has its own, or the tests that need them skip.
need_homebrew_packages() {
    command -v brew >/dev/null || die "Homebrew was not found. Install it, then run this again."
    local package
    for package; do
        case $package in
        autoconf | automake | libtool | check | shellcheck) need_formula "$package" ;;
        pkg-config) need_formula pkgconf ;;
        libcjson-dev) need_formula cjson ;;
        libprotobuf-c-dev) need_formula protobuf-c ;;
        libxxhash-dev) need_formula xxhash ;;
        libpthreadpool-dev) need_pthreadpool ;;
        python3-venv) need_formula python3 ;;
        esac
    done
}
