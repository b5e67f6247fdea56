// link: shared
// The same through libktau.so.
#include "controls.c"
