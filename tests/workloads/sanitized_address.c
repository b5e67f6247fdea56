// flags: -fsanitize=address
#include "sanitized.h"
