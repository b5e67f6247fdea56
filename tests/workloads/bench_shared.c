// flags: -O2
// link: shared
// The same through libktau.so.

#include "bench_scopes.c"
