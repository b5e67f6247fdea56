#!/bin/sh
# Installs the libraries, the headers, and the pkg-config and CMake files. They can be moved together.
set -eu

if [ $# -lt 1 ] || [ $# -gt 2 ]; then
    echo "usage: $0 PREFIX [BUILD_DIRECTORY]" >&2
    exit 2
fi
here=$(dirname "$0")
prefix=$1
build=${2:-$here/../../target/release}
if [ ! -f "$build/libktau.so" ]; then
    echo "$0: $build has no libktau.so: run \`cargo build --release\` first" >&2
    exit 1
fi
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$here/../../Cargo.toml")

install -D -m 644 -t "$prefix/include" "$here"/../include/*.h "$here/../fortran/ktau.f90"
for folder in ktau Profile; do
    install -D -m 644 -t "$prefix/include/$folder" "$here/../include/$folder"/*.h
done
install -D -m 644 -t "$prefix/lib" "$build/libktau.a"
for library in libktau.so libktau_instrument.so libktau_kokkos.so libktau_mpi.so libktau_openmp.so; do
    [ -f "$build/$library" ] || continue
    # The loader looks for the SONAME. The linker, and programs of the first release, use the link.
    install -m 644 "$build/$library" "$prefix/lib/$library.0"
    ln -sf "$library.0" "$prefix/lib/$library"
done
install -D -m 644 -t "$prefix/lib/cmake/ktau" "$here/ktau-config.cmake"
sed "s/@VERSION@/$version/" "$here/ktau.pc" |
    install -D -m 644 /dev/stdin "$prefix/lib/pkgconfig/ktau.pc"
