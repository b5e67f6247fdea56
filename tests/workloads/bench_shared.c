// flags: -O2
// link: shared
// The same through libktau.so.
// only: x86_64

#include "bench_scopes.c"
