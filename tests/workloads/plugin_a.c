// link: shared
// flags: -shared -fPIC
#define PLUGIN "a"
#define CALLS 10
#include "plugin.h"
