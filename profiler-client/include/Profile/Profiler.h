/* TAU's older name for TAU.h. In C++ it also opens the namespace std, as TAU's does. */

#ifndef KTAU_PROFILE_PROFILER_H
#define KTAU_PROFILE_PROFILER_H

#include "../TAU.h"

#ifdef __cplusplus
#include <list>
#include <map>
#include <vector>
using namespace std;
#endif

#endif
