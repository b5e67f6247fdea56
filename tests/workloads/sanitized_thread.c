// flags: -fsanitize=thread
#include "sanitized.h"
