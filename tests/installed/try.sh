#!/bin/bash
# usage: tests/apart.sh tests/installed/try.sh WAY FOLDER [ARGUMENT]
#
# Installs ktau in one way, profiles a program of this folder with it, and prints the report as JSON.
# FOLDER has the packages or, for the way `built`, the two programs.
set -euo pipefail
[ $$ = 1 ] || { echo "$0 installs things: run it under tests/apart.sh" >&2; exit 2; }
way=$1 folder=$2
here=$(realpath "$(dirname "$0")")
exec 3>&1 >&2
# Nothing of a checkout, or of the user who called sudo, may be found.
unset LD_LIBRARY_PATH PROFILEDIR "${!SUDO_@}"
export PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin DEBIAN_FRONTEND=noninteractive
mkdir -p /run/trial/target && cd /run/trial && cp -r "$folder" target/dist
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND"' ERR
set -E

sudo() { "$@"; }

# Runs the one command of the manual that has these words.
as_shown() {
    local command
    command=$(grep -F "$1" "$here/../../docs/installing.md")
    eval "$command"
}

profile() {
    ktaud --overwrite --output out -- "$@"
    ktau report out --format json >&3
}

# Checks the files under a prefix that no program here would miss, and builds and profiles work.c.
try_prefix() {
    local prefix=$1 wrappers
    shift
    [ "$(command -v ktaud)" = "$prefix/bin/ktaud" ]
    (cd "$prefix" && ls include/{TAU.h,ktau.f90} lib/{libktau.a,cmake/ktau/ktau-config.cmake} \
        share/{bash-completion/completions/ktau.bash,fish/vendor_completions.d/ktaud.fish} \
        share/man/man1/{ktau,ktau-report,ktaud,ktaud-serve}.1.gz share/doc/ktau/LICENSE-MIT >/dev/null)
    grep -q '^aya-ebpf ' "$prefix/share/doc/ktau/THIRD-PARTY-NOTICES"
    # With no daemon and no MPI, this shows only that ktau finds its wrappers.
    wrappers=$(ktau run --mpi -- printenv LD_PRELOAD 2>/dev/null)
    [ "$wrappers" = "$prefix/lib/libktau_mpi.so" ]
    # shellcheck disable=SC2046 # It prints several options.
    cc "$here/work.c" -o work $(pkg-config --cflags --libs ktau) "$@"
    profile ./work
}

case $way in
deb)
    as_shown 'apt install' </dev/null
    grep -q '^ExecStart=/usr/bin/ktaud ' /usr/lib/systemd/system/ktaud.service
    PATH=/usr/bin:$PATH try_prefix /usr
    dpkg --purge ktau
    # The overlays hold all that has changed.
    left=$(find /run/changes/{etc,usr}/upper -iname '*ktau*' ! -type c)
    [ -z "$left" ] || { echo "left behind: $left"; exit 1; }
    ;;
tarball)
    as_shown 'tar -xf'
    grep -q '^ExecStart=/usr/local/bin/ktaud ' /usr/local/lib/systemd/system/ktaud.service
    try_prefix /usr/local
    ;;
elsewhere)
    mkdir prefix && tar -xf target/dist/*.tar.gz --strip-components=1 -C prefix
    export PATH=$PWD/prefix/bin:$PATH PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig
    try_prefix "$PWD/prefix" -Wl,-rpath,"$PWD/prefix/lib"
    ;;
wheel)
    as_shown 'pip install'
    grep -q '^libc ' venv/lib/*/site-packages/ktau-*.dist-info/licenses/THIRD-PARTY-NOTICES
    ls venv/lib/*/site-packages/ktau-*.dist-info/licenses/LICENSE-{APACHE,MIT} >/dev/null
    tar -xf target/dist/*.tar.gz --strip-components=2 -C /usr/local/bin --wildcards '*/bin/*'
    profile venv/bin/python -B "$here/work.py"
    ;;
rust)
    as_shown 'tar -xf'
    profile "$3"
    ;;
built)
    PATH=$PWD/target/dist:$PATH profile "$3"
    ;;
esac
