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
    local prefix=$1 lib=${lib:-lib} wrappers
    shift
    [ "$(command -v ktaud)" = "$prefix/bin/ktaud" ]
    (cd "$prefix" && ls include/{TAU.h,Profile/Profiler.h,ktau/tau_timers.h,ktau.f90} \
        "$lib"/{libktau.a,cmake/ktau/ktau-config.cmake} \
        share/{bash-completion/completions/ktau.bash,fish/vendor_completions.d/ktaud.fish} \
        share/man/man1/{ktau,ktau-report,ktaud,ktaud-serve}.1.gz share/doc/ktau/LICENSE-MIT >/dev/null)
    grep -q '^aya-ebpf ' "$prefix/share/doc/ktau/THIRD-PARTY-NOTICES"
    # With no daemon and no MPI, this shows only that ktau finds its wrappers.
    wrappers=$(ktau run --mpi -- printenv LD_PRELOAD 2>/dev/null)
    [ "$wrappers" = "$prefix/$lib/libktau_mpi.so.0" ]
    wrappers=$(ktau run --openmp --kokkos -- printenv LD_PRELOAD KOKKOS_TOOLS_LIBS 2>/dev/null | xargs)
    [ "$wrappers" = "$prefix/$lib/libktau_openmp.so.0 $prefix/$lib/libktau_kokkos.so.0" ]
    echo 'int main() {}' | cc -xc - -o unmarked
    ktau run --instrument main -o patched -- ./unmarked
    grep -q '^"main" 1 ' patched/profile.0.0.0
    # shellcheck disable=SC2046 # It prints several options.
    cc "$here/work.c" -o work $(pkg-config --cflags --libs ktau) "$@"
    readelf --dynamic work | grep -F '[libktau.so.0]' >/dev/null
    # Programs of the first release ask for the name without a version.
    echo 'void ktau_start(void) {} void ktau_stop(void) {}' | cc -shared -xc - -o libktau.so
    echo 'void ktau_start(char *), ktau_stop(char *); int main() { ktau_start("a"); ktau_stop("a"); }' |
        cc -xc - -o unversioned -L. -lktau "$@"
    rm libktau.so
    PROFILEDIR=alone ./unversioned
    grep -q '^"a" 1 ' alone/profile.0.0.0
    profile ./work
}

ensure_nothing_left() {
    # The overlays hold all that has changed.
    left=$(find /run/changes/{etc,usr}/upper -iname '*ktau*' ! -type c)
    [ -z "$left" ] || { echo "left behind: $left"; exit 1; }
}

case $way in
deb)
    as_shown 'apt install' </dev/null
    grep -q '^ExecStart=/usr/bin/ktaud ' /usr/lib/systemd/system/ktaud.service
    PATH=/usr/bin:$PATH try_prefix /usr
    dpkg --purge ktau
    ensure_nothing_left
    ;;
rpm)
    # This machine's rpm has no record of its libraries, and its loader does not look in lib64.
    rpm() { command rpm --dbpath /run/trial/database "$@"; }
    rpm --query --requires target/dist/*.rpm | grep -q '^libc.so.6(GLIBC_'
    rpm --install --nodeps target/dist/*.rpm
    grep -q '^ExecStart=/usr/bin/ktaud ' /usr/lib/systemd/system/ktaud.service
    PATH=/usr/bin:$PATH PKG_CONFIG_PATH=/usr/lib64/pkgconfig lib=lib64 try_prefix /usr -Wl,-rpath,/usr/lib64
    rpm --erase ktau
    ensure_nothing_left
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
