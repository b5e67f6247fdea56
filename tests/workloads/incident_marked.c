// The same server, with regions.
#include <ktau.h>

#define MARK(name) KTAU_SCOPE(name)
#include "incident.c"
