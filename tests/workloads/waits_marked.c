// The same waits, in regions.
#include <ktau.h>

#define MARK(name) KTAU_SCOPE(name)
#include "waits.c"
