/* TAU's timers, phases, parameters and mappings. A phase is a plain timer. */

#ifndef KTAU_TAU_TIMERS_H
#define KTAU_TAU_TIMERS_H

#include "tau_groups.h"

#ifdef __cplusplus
#include <cxxabi.h>
#include <typeinfo>
KTAU_TAU_INLINE_ std::string ktau_tau_type_(const char *mangled) {
    char *const name = abi::__cxa_demangle(mangled, 0, 0, 0);
    const std::string kept(name ? name : mangled);
    __builtin_free(name);
    return kept;
}
#define TAU_TYPE_STRING(variable, text) static const std::string variable(text);
#define TAU_CT(object) ktau_tau_type_(typeid(object).name())
#define CT(object) std::string(typeid(object).name())
#endif

/* By name. */
#define TAU_START(name) ktau_start(ktau_tau_text_(name))
#define TAU_STOP(name) ktau_stop(ktau_tau_text_(name))
#define TAU_STATIC_TIMER_START(name) TAU_START(name)
#define TAU_STATIC_TIMER_STOP(name) TAU_STOP(name)
#define TAU_DYNAMIC_TIMER_START(name) KTAU_TAU_DO_(ktau_tau_start_dynamic(ktau_tau_text_(name)));
#define TAU_DYNAMIC_TIMER_STOP(name) ((void)(name), ktau_stop_innermost());

/* By handle. A timer keeps the name that it had when it was first reached, unless it is dynamic. */
#define TAU_PROFILE_TIMER(timer, name, type, group) \
    KTAU_TAU_STATIC_(timer, KTAU_TAU_REGION_(name, type, group))
#define TAU_PROFILE_TIMER_DYNAMIC(timer, name, type, group) \
    KTAU_TAU_HANDLE_(timer, KTAU_TAU_REGION_(name, type, group))
#define TAU_PROFILE_CREATE_DYNAMIC(timer, name, type, group) \
    TAU_PROFILE_TIMER_DYNAMIC(timer, name, type, group)
#define TAU_PROFILE_CREATE_DYNAMIC_AUTO(timer, name, type, group) \
    KTAU_TAU_HANDLE_(timer, KTAU_TAU_NTH_(name, type, group, KTAU_TAU_ROUND_(), 0))
#define TAU_PROFILE_DECLARE_TIMER(timer) static void *timer;
#define TAU_PROFILE_CREATE_TIMER(timer, name, type, group) \
    ((timer) = (timer) ? (timer) : (void *)KTAU_TAU_REGION_(name, type, group));
#define TAU_PROFILER_CREATE(timer, name, type, group) \
    ((timer) = (void *)KTAU_TAU_REGION_(name, type, group));
#define TAU_PROFILE_START(timer) ktau_region_start((const ktau_region *)(timer));
#define TAU_PROFILE_STOP(timer) ktau_region_stop((const ktau_region *)(timer));
#define TAU_PROFILER_START(timer) TAU_PROFILE_START(timer)
#define TAU_PROFILER_STOP(timer) TAU_PROFILE_STOP(timer)

/* How often this place has been reached, from 1. */
#define KTAU_TAU_ROUND_() \
    __extension__({ static int ktau_tau_round; __atomic_add_fetch(&ktau_tau_round, 1, __ATOMIC_RELAXED); })

/* These give the variable another timer. Earlier calls stay with the old one. */
#define KTAU_TAU_CHANGE_(timer, name, type, group) \
    KTAU_TAU_DO_((timer) = (__typeof__(timer))ktau_tau_changed(timer, name, type, group));
#define TAU_PROFILE_TIMER_SET_NAME(timer, name) KTAU_TAU_CHANGE_(timer, ktau_tau_text_(name), 0, 0)
#define TAU_PROFILE_TIMER_SET_TYPE(timer, type) KTAU_TAU_CHANGE_(timer, 0, ktau_tau_text_(type), 0)
#define TAU_PROFILE_TIMER_SET_GROUP(timer, group) KTAU_TAU_CHANGE_(timer, 0, 0, group)
#define TAU_PROFILE_TIMER_GET_NAME(timer) KTAU_TAU_GET_(ktau_tau_text_of(timer, 0), "")
#define TAU_PROFILE_TIMER_GET_TYPE(timer) KTAU_TAU_GET_(ktau_tau_text_of(timer, 1), "")
#define TAU_PROFILE_TIMER_GET_GROUP(timer) KTAU_TAU_GET_(ktau_tau_group_of(timer), TAU_DEFAULT)
#define TAU_PROFILE_TIMER_GET_GROUP_NAME(timer) ((void)(timer), "TAU_USER")

/* Until the end of the block. TAU has these in C++ alone; here they work in C too. */
#ifdef KTAU_DISABLE
#define KTAU_TAU_SCOPE_(declare, region) ((void)(region));
#define KTAU_TAU_OPTIONAL_SCOPE_(timer) ((void)(timer));
#else
__attribute__((no_instrument_function)) static __inline__ void ktau_tau_end_(
    const ktau_region *const *timer) {
    ktau_region_stop(*timer);
}
__attribute__((no_instrument_function)) static __inline__ void ktau_tau_end_if_any_(
    const ktau_region *const *timer) {
    if (*timer) ktau_region_stop(*timer);
}
#define KTAU_TAU_SCOPE_(declare, region) KTAU_TAU_SCOPE_WITH_(declare, region, __COUNTER__)
#define KTAU_TAU_SCOPE_WITH_(declare, region, id) KTAU_TAU_SCOPE_AS_(declare, region, id)
#define KTAU_TAU_SCOPE_AS_(declare, region, id)                                                    \
    declare(ktau_tau_timer_##id, region)                                                           \
    const ktau_region *const ktau_tau_scope_##id __attribute__((cleanup(ktau_tau_end_), unused)) = \
        (ktau_region_start(ktau_tau_timer_##id), ktau_tau_timer_##id);
#define KTAU_TAU_OPTIONAL_SCOPE_(timer)                                                        \
    const ktau_region *const ktau_tau_scope_##timer                                            \
        __attribute__((cleanup(ktau_tau_end_if_any_), unused)) =                               \
            ((timer) ? ktau_region_start((const ktau_region *)(timer)) : (void)0,              \
             (const ktau_region *)(timer));
#endif
#define TAU_PROFILE(name, type, group) \
    KTAU_TAU_SCOPE_(KTAU_TAU_STATIC_, KTAU_TAU_REGION_(name, type, group))
#define TAU_DYNAMIC_PROFILE(name, type, group) \
    KTAU_TAU_SCOPE_(KTAU_TAU_HANDLE_, KTAU_TAU_NTH_(name, type, group, KTAU_TAU_ROUND_(), 1))
#define TAU_PROFILE_STMT(statement) statement;
#define TAU_PROFILE_PARAM1L(value, name) KTAU_TAU_DO_(ktau_tau_parameter(ktau_tau_text_(name), value))

/* Shared between files. */
#define TAU_GLOBAL_TIMER(timer, name, type, group) \
    TAU_GLOBAL_TIMER_EXTERNAL(timer)               \
    void *TauGlobal##timer(void) {                 \
        TAU_PROFILE_TIMER(kept, name, type, group) \
        return (void *)kept;                       \
    }
#define TAU_GLOBAL_TIMER_EXTERNAL(timer) extern void *TauGlobal##timer(void);
#define TAU_GLOBAL_TIMER_START(timer) { TAU_PROFILE_START(TauGlobal##timer()) }
#define TAU_GLOBAL_TIMER_STOP() ktau_stop_innermost();

/* Phases. */
#define TAU_PHASE(name, type, group) TAU_PROFILE(name, type, group)
#define TAU_DYNAMIC_PHASE(name, type, group) TAU_DYNAMIC_PROFILE(name, type, group)
#define TAU_PHASE_CREATE_STATIC(phase, name, type, group) TAU_PROFILE_TIMER(phase, name, type, group)
#define TAU_PHASE_CREATE_DYNAMIC(phase, name, type, group) \
    TAU_PROFILE_TIMER_DYNAMIC(phase, name, type, group)
#define TAU_PHASE_CREATE_DYNAMIC_AUTO(phase, name, type, group) \
    TAU_PROFILE_CREATE_DYNAMIC_AUTO(phase, name, type, group)
#define TAU_PHASE_START(phase) TAU_PROFILE_START(phase)
#define TAU_PHASE_STOP(phase) TAU_PROFILE_STOP(phase)
#define TAU_STATIC_PHASE_START(name) TAU_START(name)
#define TAU_STATIC_PHASE_STOP(name) TAU_STOP(name)
#define TAU_DYNAMIC_PHASE_START(name) TAU_DYNAMIC_TIMER_START(name)
#define TAU_DYNAMIC_PHASE_STOP(name) TAU_DYNAMIC_TIMER_STOP(name)
#define TAU_GLOBAL_PHASE(phase, name, type, group) TAU_GLOBAL_TIMER(Phase##phase, name, type, group)
#define TAU_GLOBAL_PHASE_EXTERNAL(phase) extern void *TauGlobalPhase##phase(void)
#define TAU_GLOBAL_PHASE_START(phase) TAU_GLOBAL_TIMER_START(Phase##phase)
#define TAU_GLOBAL_PHASE_STOP(phase) { TAU_PROFILE_STOP(TauGlobalPhase##phase()) }

/* Tasks have no thread of their own: their timers count in the thread that starts them. */
#define TAU_CREATE_TASK(task) (task) = KTAU_TAU_GET_(ktau_tau_task(), 0)
#define TAU_START_TASK(name, task) ((void)(task), TAU_START(name))
#define TAU_STOP_TASK(name, task) ((void)(task), TAU_STOP(name))
#define TAU_PROFILER_START_TASK(timer, task) (void)(task), TAU_PROFILE_START(timer)
#define TAU_PROFILER_STOP_TASK(timer, task) (void)(task), TAU_PROFILE_STOP(timer)

/* Mappings find a timer by a key, such as an object's address. A key is no group here. */
#define TAU_MAPPING_CREATE1(name, type, key, group, group_name, thread) \
    { KTAU_TAU_DO_(ktau_tau_map((TauGroup_t)(key), KTAU_TAU_REGION_(name, type, group))); }
#define TAU_MAPPING_CREATE(name, type, key, group_name, thread) \
    TAU_MAPPING_CREATE1(name, type, key, TAU_DEFAULT, group_name, thread)
#define TAU_MAPPING_REGISTER(name, key) TAU_MAPPING_CREATE(name, "", key, "", 0)
#define TAU_MAPPING(statement, key)                 \
    {                                               \
        TAU_MAPPING_REGISTER(#statement, key)       \
        TAU_PROFILE(#statement, "", TAU_DEFAULT)    \
        statement;                                  \
    }
#define TAU_MAPPING_TIMER_CREATE(timer, name, type, group, group_name) \
    TAU_PROFILE_CREATE_TIMER(timer, name, type, group)
#define TAU_MAPPING_OBJECT(timer) void *timer;
#define TAU_MAPPING_LINK(timer, key) \
    (timer) = (void *)KTAU_TAU_GET_(ktau_tau_mapped((TauGroup_t)(key)), (const ktau_region *)0);
#define TAU_MAPPING_PROFILE(timer) KTAU_TAU_OPTIONAL_SCOPE_(timer)
#define TAU_MAPPING_PROFILE_TIMER(timer, mapped, thread) void *timer = (mapped);
#define TAU_MAPPING_PROFILE_START(timer, thread) TAU_PROFILE_START(timer)
#define TAU_MAPPING_PROFILE_STOP(thread) TAU_GLOBAL_TIMER_STOP()
#define TAU_MAPPING_PROFILE_STOP_TIMER(timer, thread) TAU_PROFILE_STOP(timer)
#define TAU_MAPPING_PROFILE_SET_NAME(timer, name) TAU_PROFILE_TIMER_SET_NAME(timer, name)
#define TAU_MAPPING_PROFILE_SET_TYPE(timer, type) TAU_PROFILE_TIMER_SET_TYPE(timer, type)
#define TAU_MAPPING_PROFILE_SET_GROUP(timer, group) TAU_PROFILE_TIMER_SET_GROUP(timer, group)
#define TAU_MAPPING_PROFILE_GET_NAME(timer) TAU_PROFILE_TIMER_GET_NAME(timer)
#define TAU_MAPPING_PROFILE_GET_TYPE(timer) TAU_PROFILE_TIMER_GET_TYPE(timer)
#define TAU_MAPPING_PROFILE_GET_GROUP(timer) TAU_PROFILE_TIMER_GET_GROUP(timer)
#define TAU_MAPPING_PROFILE_GET_GROUP_NAME(timer) TAU_PROFILE_TIMER_GET_GROUP_NAME(timer)

#endif
