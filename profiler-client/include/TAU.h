/* TAU's common instrumentation macros, on top of ktau. Link with -lktau.
 *
 * Groups are accepted and ignored. Phases are plain timers, and dynamic ones are named name[0],
 * name[1] and so on. */

#ifndef KTAU_TAU_H
#define KTAU_TAU_H

#include "ktau.h"

typedef unsigned long TauGroup_t;
#define TAU_DEFAULT 0xffffffffUL
#define TAU_MESSAGE 0x1UL
#define TAU_IO 0x10UL
#define TAU_USER 0x80000000UL
#define TAU_USER0 TAU_USER
#define TAU_USER1 TAU_USER
#define TAU_USER2 TAU_USER
#define TAU_USER3 TAU_USER
#define TAU_USER4 TAU_USER

#define KTAU_TAU_INLINE_ __attribute__((always_inline, no_instrument_function, unused)) inline

/* In C++, a name may be a std::string. */
#ifdef __cplusplus
#include <string>
#include <typeinfo>
KTAU_TAU_INLINE_ const char *ktau_tau_text_(const char *text) { return text; }
KTAU_TAU_INLINE_ const char *ktau_tau_text_(const std::string &text) { return text.c_str(); }
#define TAU_TYPE_STRING(variable, text) static const std::string variable(text)
#define CT(object) std::string(typeid(object).name())
#else
#define ktau_tau_text_(text) (text)
#endif

#define KTAU_TAU_REGION_(name, type, iteration) \
    ktau_region_of_tau(ktau_tau_text_(name), ktau_tau_text_(type), iteration)
#define KTAU_TAU_HANDLE_(variable, name, type) \
    const ktau_region *const variable __attribute__((unused)) = KTAU_TAU_REGION_(name, type, -1)

/* Timers. As with TAU, one keeps the name that it had when it was first reached. */
#if defined(KTAU_DISABLE)
#define TAU_PROFILE_TIMER(variable, name, type, group) KTAU_TAU_HANDLE_(variable, name, type)
#elif defined(__cplusplus)
#define TAU_PROFILE_TIMER(variable, name, type, group) static KTAU_TAU_HANDLE_(variable, name, type)
#else
#define TAU_PROFILE_TIMER(variable, name, type, group)                                     \
    static const ktau_region *ktau_tau_kept_##variable;                                    \
    const ktau_region *const variable __attribute__((unused)) =                            \
        __atomic_load_n(&ktau_tau_kept_##variable, __ATOMIC_ACQUIRE)                       \
            ? __atomic_load_n(&ktau_tau_kept_##variable, __ATOMIC_ACQUIRE)                 \
            : ktau_tau_keep_(&ktau_tau_kept_##variable, KTAU_TAU_REGION_(name, type, -1))
__attribute__((no_instrument_function)) static __inline__ const ktau_region *ktau_tau_keep_(
    const ktau_region **place, const ktau_region *region) {
    __atomic_store_n(place, region, __ATOMIC_RELEASE);
    return region;
}
#endif
#define TAU_PROFILE_TIMER_DYNAMIC(variable, name, type, group) KTAU_TAU_HANDLE_(variable, name, type)
#define TAU_PROFILE_CREATE_DYNAMIC(variable, name, type, group) KTAU_TAU_HANDLE_(variable, name, type)
#define TAU_PROFILER_CREATE(handle, name, type, group) \
    ((handle) = (void *)KTAU_TAU_REGION_(name, type, -1));

/* Programs written for TAU often leave out the semicolon after these, so they bring their own. */
#define TAU_PROFILE_START(timer) ktau_region_start(timer);
#define TAU_PROFILE_STOP(timer) ktau_region_stop(timer);
#define TAU_PROFILER_START(handle) ktau_region_start((const ktau_region *)(handle));
#define TAU_PROFILER_STOP(handle) ktau_region_stop((const ktau_region *)(handle));
#define TAU_START(name) ktau_start(ktau_tau_text_(name))
#define TAU_STOP(name) ktau_stop(ktau_tau_text_(name))
#define TAU_GLOBAL_TIMER_STOP() ktau_stop_innermost()

/* A timer that ends with the block. TAU has it in C++ alone; here it works in C too. */
#ifdef KTAU_DISABLE
#define TAU_PROFILE(name, type, group) (KTAU_UNUSED_(name), KTAU_UNUSED_(type));
#else
__attribute__((no_instrument_function)) static __inline__ void ktau_tau_end_(
    const ktau_region *const *timer) {
    ktau_region_stop(*timer);
}
#define TAU_PROFILE(name, type, group) KTAU_TAU_SCOPE_(name, type, __COUNTER__)
#define KTAU_TAU_SCOPE_(name, type, id) KTAU_TAU_SCOPE_AS_(name, type, id)
#define KTAU_TAU_SCOPE_AS_(name, type, id)                                                  \
    TAU_PROFILE_TIMER(ktau_tau_timer_##id, name, type, 0);                                  \
    const ktau_region *const ktau_tau_scope_##id __attribute__((cleanup(ktau_tau_end_), unused)) = \
        (ktau_region_start(ktau_tau_timer_##id), ktau_tau_timer_##id);
#endif

/* A dormant program must not keep a name for every iteration. */
#ifdef KTAU_DISABLE
#define TAU_DYNAMIC_PHASE_START(name) KTAU_UNUSED_(name)
#else
#define TAU_DYNAMIC_PHASE_START(name)                                                        \
    do {                                                                                     \
        static __thread int ktau_tau_round;                                                  \
        if (*ktau_beacon != 1) ktau_region_start(KTAU_TAU_REGION_(name, "", ktau_tau_round)); \
        ktau_tau_round++;                                                                    \
    } while (0)
#endif

/* Phases. Each place that starts a dynamic one counts its own iterations. */
#define TAU_PHASE(name, type, group) TAU_PROFILE(name, type, group)
#define TAU_PHASE_CREATE_STATIC(variable, name, type, group) TAU_PROFILE_TIMER(variable, name, type, group)
#define TAU_PHASE_CREATE_DYNAMIC(variable, name, type, group) KTAU_TAU_HANDLE_(variable, name, type)
#define TAU_PHASE_START(phase) TAU_PROFILE_START(phase)
#define TAU_PHASE_STOP(phase) TAU_PROFILE_STOP(phase)
#define TAU_STATIC_PHASE_START(name) TAU_START(name)
#define TAU_STATIC_PHASE_STOP(name) TAU_STOP(name)
#define TAU_STATIC_TIMER_START(name) TAU_START(name)
#define TAU_STATIC_TIMER_STOP(name) TAU_STOP(name)
#define TAU_DYNAMIC_PHASE_STOP(name) ((void)(name), ktau_stop_innermost())
#define TAU_DYNAMIC_TIMER_START(name) TAU_DYNAMIC_PHASE_START(name)
#define TAU_DYNAMIC_TIMER_STOP(name) TAU_DYNAMIC_PHASE_STOP(name)

/* User events and metadata. */
#define TAU_REGISTER_EVENT(variable, name) TAU_PROFILE_TIMER(variable, name, "", 0)
#define TAU_REGISTER_CONTEXT_EVENT(variable, name) TAU_PROFILE_TIMER(variable, name, "", 0)
#define TAU_EVENT(event, value) ktau_region_sample(event, (double)(value), 0);
#define TAU_CONTEXT_EVENT(event, value) ktau_region_sample(event, (double)(value), 1);
#define TAU_TRIGGER_EVENT(name, value) ktau_event(ktau_tau_text_(name), (double)(value));
#define TAU_TRIGGER_CONTEXT_EVENT(name, value) TAU_CONTEXT_EVENT(KTAU_TAU_REGION_(name, "", -1), value)
#define TAU_METADATA(key, value) ktau_metadata(ktau_tau_text_(key), ktau_tau_text_(value));

/* Control. ktau needs no start-up call, and notices threads and forks by itself. */
#define TAU_PROFILE_INIT(argc, argv) ((void)(argc), (void)(argv));
#define TAU_INIT(argc, argv) ((void)(argc), (void)(argv));
#define TAU_PROFILE_SET_NODE(node) ktau_set_node(node);
#define TAU_PROFILE_SET_CONTEXT(context) ((void)(context));
#define TAU_PROFILE_EXIT(message) ((void)(message), (void)ktau_dump());
#define TAU_REGISTER_THREAD() ((void)0);
#define TAU_REGISTER_FORK(node, operation) ktau_set_node(node);
#define TAU_DB_DUMP() ((void)ktau_dump());
#define TAU_DB_PURGE() ktau_reset();
#define TAU_ENABLE_INSTRUMENTATION() ktau_set_enabled(1);
#define TAU_DISABLE_INSTRUMENTATION() ktau_set_enabled(0);

#endif
