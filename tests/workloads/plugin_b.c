// link: shared
// flags: -shared -fPIC
#define PLUGIN "b"
#define CALLS 20
#include "plugin.h"
