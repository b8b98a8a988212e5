# shellcheck shell=bash
# The Mac's side of common.sh: Homebrew's packages. Keep to bash 3.2.

export LIBTOOLIZE=glibtoolize

need_formula() {
    brew list --versions "$1" >/dev/null && return
    say "Installing with Homebrew: $1"
    brew install --quiet "$1"
}

# Takes Debian's names. Of those not listed, macOS has its own, or the tests that need them skip.
need_homebrew_packages() {
    command -v brew >/dev/null || die "Homebrew was not found. Install it, then run this again."
    local package
    for package; do
        case $package in
        autoconf | automake | ccache | libtool | check | shellcheck) need_formula "$package" ;;
        pkg-config) need_formula pkgconf ;;
        libcjson-dev) need_formula cjson ;;
        libprotobuf-c-dev) need_formula protobuf-c ;;
        libxxhash-dev) need_formula xxhash ;;
        python3-venv) need_formula python3 ;;
        esac
    done
}
