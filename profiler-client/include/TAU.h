/* TAU's instrumentation macros, on top of ktau. Link with -lktau. docs/tau.md is the manual.
 *
 * A macro ends in a semicolon where TAU's does, since programs written for TAU leave theirs out. */

#ifndef KTAU_TAU_H
#define KTAU_TAU_H

/* Programs rely on TAU to include these. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ktau/tau_control.h"
#include "ktau/tau_events.h"
#include "ktau/tau_groups.h"
#include "ktau/tau_queries.h"
#include "ktau/tau_timers.h"
#include "ktau/tau_unmeasured.h"

#endif
