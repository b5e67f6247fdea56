/* Enough for a program that triggers TAU's plugins to compile. ktau loads none, and says so. */

#ifndef KTAU_PROFILE_TAU_PLUGIN_TYPES_H
#define KTAU_PROFILE_TAU_PLUGIN_TYPES_H

#include "../TAU.h"

enum { TAU_PLUGIN_EVENT_TRIGGER };

#endif
