#!/bin/bash
# Sets up what a page takes for granted, says "prepared", and stays until its input ends. It runs as
# root under tests/apart.sh, in the reader's directory. What it writes to `environment` is read
# before each block.
set -euo pipefail
page=$1 checkout=$2 built=$3
[ $$ = 1 ]
umask 022

as_reader() {
    setpriv --reuid=nobody --regid=nogroup --clear-groups env BASH_ENV=environment bash -ec "$1"
}

# A built checkout, an installed ktau, the right to sudo, and ./app.
prepare_all() {
    tar -cC "$checkout" Cargo.toml dist tests/{mpi,parallel} profiler-client | tar -x --no-same-permissions
    install -Dt target/release "$built"/{ktau,ktaud,libktau.a,libktau.so,libktau_{instrument,kokkos,mpi,openmp}.so}
    install -t . "$built/workloads/app"
    chown -R nobody: .
    chmod 755 .
    install -Dt /usr/local/bin target/release/{ktau,ktaud}
    profiler-client/package/install.sh /usr/local
    ldconfig
    printf '%s\n' 'Defaults !fqdn' 'nobody ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/reader
    echo "export HOME='$PWD' TMPDIR='$PWD' PATH=/usr/local/bin:/usr/bin:/bin" >environment
}

# Runs a server in the background, and returns once it has printed $1.
start() {
    local output line
    exec {output}< <("${@:2}" 2>&1)
    while read -ru "$output" line; do
        echo "$line"
        if [[ $line == *"$1"* ]]; then
            cat <&"$output" &
            return
        fi
    done
    return 1
}

# Debian's package of the server would start a service. Its tools have the same program.
install_redis() {
    install /usr/bin/redis-check-rdb /usr/local/bin/redis-server
}

start_postgresql() {
    local programs root
    programs=$(dirname "$(realpath "$(command -v initdb)")")
    root=${programs%/usr/lib/postgresql/*}
    mount --mkdir --bind "$root/" /run/server
    echo "export PATH=/run/server${programs#"$root"}:\$PATH PGDATA=data PGHOST=127.0.0.1" \
        PGDATABASE=postgres LC_ALL=C >>environment
    as_reader 'initdb --no-sync --auth trust'
    start 'ready to accept connections' as_reader "postgres -h 127.0.0.1 -k '' --fsync=off"
    as_reader 'pgbench --initialize --quiet'
}

# In place of systemd, and with more ranks than cores.
start_node() {
    start 'ktaud: serving' ktaud serve
    echo export OMPI_MCA_{rmaps_base_oversubscribe=1,mpi_yield_when_idle=1,oob_tcp_if_include=lo} \
        OMPI_MCA_{hwloc_base_binding_policy=none,pml=ob1} OMPI_MCA_btl=self,vader >>environment
}

prepare_all
PATH=/usr/local/bin:$PATH
case $page in
README.md)
    install_redis
    start 'Ready to accept connections' as_reader "redis-server --save ''"
    start_node
    as_reader 'mpicc tests/mpi/solver.c -o solver'
    ;;
docs/servers.md)
    install_redis
    start_postgresql
    ;;
docs/stacks.md) install_redis ;;
docs/mpi.md | docs/openmp.md | docs/service.md) start_node ;;
docs/python.md)
    python3 "$checkout/profiler-python/wheel_backend.py" target/wheels target/release/libktau.so
    ;;
docs/budgets.md | docs/reports.md | docs/slow-calls.md)
    as_reader 'sudo ktaud --slowest 5 -- ./app 200'
    ;;
esac
echo prepared
read -r
