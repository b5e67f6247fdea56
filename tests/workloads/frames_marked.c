// frames.c, with a region for each function.
// flags: -O2 -fomit-frame-pointer -fno-optimize-sibling-calls
#include <ktau.h>

#define MARK(name) KTAU_SCOPE(name)
#include "frames.c"
