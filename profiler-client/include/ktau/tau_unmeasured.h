/* What ktau accepts but does not do. Each use leaves a warning in the profile. */

#ifndef KTAU_TAU_UNMEASURED_H
#define KTAU_TAU_UNMEASURED_H

#include "tau_library.h"

#define KTAU_TAU_UNMEASURED_(what, instead) KTAU_TAU_DO_(ktau_tau_unmeasured(what, instead))

#define KTAU_TAU_BY_TIMER_ \
    KTAU_TAU_UNMEASURED_("tracking memory by a timer", "use the _HERE form, or the peak in `--by rank`")
#define TAU_TRACK_MEMORY() KTAU_TAU_BY_TIMER_
#define TAU_TRACK_MEMORY_HEADROOM() KTAU_TAU_BY_TIMER_
#define TAU_TRACK_MEMORY_FOOTPRINT() KTAU_TAU_BY_TIMER_
#define TAU_SET_INTERRUPT_INTERVAL(seconds) ((void)(seconds), KTAU_TAU_BY_TIMER_)

#define KTAU_TAU_PROTECT_(on) \
    (void)(on), KTAU_TAU_UNMEASURED_("TAU_MEMDBG_PROTECT", "ktau is no memory debugger");
#define TAU_MEMDBG_PROTECT_ABOVE(on) KTAU_TAU_PROTECT_(on)
#define TAU_MEMDBG_PROTECT_BELOW(on) KTAU_TAU_PROTECT_(on)
#define TAU_MEMDBG_PROTECT_FREE(on) KTAU_TAU_PROTECT_(on)

#define KTAU_TAU_SENSOR_ \
    KTAU_TAU_UNMEASURED_("tracking power, load or MPI_T", "ktau does not measure these")
#define TAU_TRACK_POWER() KTAU_TAU_SENSOR_
#define TAU_TRACK_POWER_HERE() KTAU_TAU_SENSOR_
#define TAU_TRACK_LOAD() KTAU_TAU_SENSOR_
#define TAU_TRACK_LOAD_HERE() KTAU_TAU_SENSOR_
#define TAU_TRACK_MPI_T() KTAU_TAU_SENSOR_
#define TAU_TRACK_MPI_T_HERE() KTAU_TAU_SENSOR_
#define TAU_ENABLE_TRACKING_POWER() ((void)0)
#define TAU_DISABLE_TRACKING_POWER() ((void)0)
#define TAU_ENABLE_TRACKING_LOAD() ((void)0)
#define TAU_DISABLE_TRACKING_LOAD() ((void)0)
#define TAU_ENABLE_TRACKING_MPI_T() ((void)0)
#define TAU_DISABLE_TRACKING_MPI_T() ((void)0)

#define TAU_PROFILE_SNAPSHOT(name) \
    (void)(name),                  \
        KTAU_TAU_UNMEASURED_("TAU_PROFILE_SNAPSHOT", "use --trace, and `ktau replay` for any interval");
#define TAU_PROFILE_SNAPSHOT_1L(name, number) (void)(number), TAU_PROFILE_SNAPSHOT(name)

#define TAU_PROFILE_SET_GROUP_NAME(name) \
    (void)(name), KTAU_TAU_UNMEASURED_("a group's name", "profiles have every timer in TAU_USER");
#define TAU_PROFILE_TIMER_SET_GROUP_NAME(timer, name) (void)(timer), TAU_PROFILE_SET_GROUP_NAME(name)
#define TAU_MAPPING_PROFILE_SET_GROUP_NAME(timer, name) TAU_PROFILE_TIMER_SET_GROUP_NAME(timer, name)

#define KTAU_TAU_SELECT_(timer) \
    ((void)(timer), KTAU_TAU_UNMEASURED_("excluding a function at run time", "set KTAU_EXCLUDE"))
#define TAU_INCLUDE_FUNCTION(timer) KTAU_TAU_SELECT_(timer)
#define TAU_EXCLUDE_FUNCTION(timer) KTAU_TAU_SELECT_(timer)
#define TAU_INCLUDE_FUNCTION_BY_NAME(name) KTAU_TAU_SELECT_(name)
#define TAU_EXCLUDE_FUNCTION_BY_NAME(name) KTAU_TAU_SELECT_(name)
#define TAU_ENABLE_FUNCTION_EXCLUSION() KTAU_TAU_SELECT_(0)
#define TAU_DISABLE_FUNCTION_EXCLUSION() KTAU_TAU_SELECT_(0)
#define TAU_INCLUDE_DEFAULT_GROUP() KTAU_TAU_SELECT_(0)
#define TAU_EXCLUDE_DEFAULT_GROUP() KTAU_TAU_SELECT_(0)

#define KTAU_TAU_SET_(timer, value) \
    ((void)(timer), (void)(value),  \
     KTAU_TAU_UNMEASURED_("setting a timer's figures or the clock", "ktau reports what it measured"))
#define TAU_PROFILER_SET_INCLUSIVE_VALUES_TASK(timer, values, task) KTAU_TAU_SET_(timer, values)
#define TAU_PROFILER_SET_EXCLUSIVE_VALUES_TASK(timer, values, task) KTAU_TAU_SET_(timer, values)
#define TAU_PROFILER_SET_CALLS_TASK(timer, calls, task) KTAU_TAU_SET_(timer, calls)
#define TAU_PROFILER_SET_CHILD_CALLS_TASK(timer, calls, task) KTAU_TAU_SET_(timer, calls)
#define TAU_SET_USER_CLOCK(value) KTAU_TAU_SET_(0, value);
#define TAU_SET_USER_CLOCK_THREAD(value, thread) KTAU_TAU_SET_(thread, value);

#define KTAU_TAU_PLUGIN_(argument) \
    ((void)(argument), KTAU_TAU_UNMEASURED_("calling a plugin", "ktau loads none of TAU's"))
#define TAU_CREATE_TRIGGER(name) __extension__({ KTAU_TAU_PLUGIN_(name); (size_t)0; })
#define TAU_TRIGGER(trigger, data) ((void)(data), KTAU_TAU_PLUGIN_(trigger))
#define TAU_ADD_REGEX(pattern) KTAU_TAU_PLUGIN_(pattern)
#define TAU_ENABLE_PLUGIN_FOR_SPECIFIC_EVENT(event, name, plugin) KTAU_TAU_PLUGIN_(name)
#define TAU_DISABLE_PLUGIN_FOR_SPECIFIC_EVENT(event, name, plugin) KTAU_TAU_PLUGIN_(name)
#define TAU_ENABLE_ALL_PLUGINS_FOR_SPECIFIC_EVENT(event, name) KTAU_TAU_PLUGIN_(name)
#define TAU_DISABLE_ALL_PLUGINS_FOR_SPECIFIC_EVENT(event, name) KTAU_TAU_PLUGIN_(name)
#define TAU_ENABLE_PLUGIN_FOR_TRIGGER_EVENT(event, trigger, plugin) KTAU_TAU_PLUGIN_(trigger)
#define TAU_DISABLE_PLUGIN_FOR_TRIGGER_EVENT(event, trigger, plugin) KTAU_TAU_PLUGIN_(trigger)
#define TAU_ENABLE_ALL_PLUGINS_FOR_TRIGGER_EVENT(event, trigger) KTAU_TAU_PLUGIN_(trigger)
#define TAU_DISABLE_ALL_PLUGINS_FOR_TRIGGER_EVENT(event, trigger) KTAU_TAU_PLUGIN_(trigger)
#define Tau_enable_plugin_for_trigger_event(event, trigger, plugin) KTAU_TAU_PLUGIN_(trigger)

/* TAU has left these empty too. */
#define TAU_PROFILE_CALLSTACK()
#define PROFILED_BLOCK(name, type)

#endif
