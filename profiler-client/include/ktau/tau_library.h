/* The functions behind TAU.h's macros. Programs do not call them. All may allocate. */

#ifndef KTAU_TAU_LIBRARY_H
#define KTAU_TAU_LIBRARY_H

#include "../ktau.h"

typedef unsigned long TauGroup_t;

#ifdef __cplusplus
extern "C" {
#endif

/* The region "name[iteration] type". A negative iteration is left out. */
const ktau_region *ktau_tau_timer(const char *name, const char *type, TauGroup_t group,
                                  int iteration, int space_before_iteration);
/* Starts "name[N]", where N counts this thread's earlier starts of that name. */
void ktau_tau_start_dynamic(const char *name);
void ktau_tau_parameter(const char *name, long value);
/* The timer with another name, type or group. NULL and 0 keep the old ones. */
const ktau_region *ktau_tau_changed(const void *timer, const char *name, const char *type,
                                    TauGroup_t group);
const char *ktau_tau_text_of(const void *timer, int type_instead_of_name);
TauGroup_t ktau_tau_group_of(const void *timer);
void ktau_tau_map(TauGroup_t key, const void *timer);
/* NULL if nothing is mapped to the key. */
const ktau_region *ktau_tau_mapped(TauGroup_t key);

TauGroup_t ktau_tau_group(const char *name);
TauGroup_t ktau_tau_enable_group(TauGroup_t group, int enabled);

void ktau_tau_context_event(const void *event, double value);
void ktau_tau_enable_context(const void *event, int enabled);
void ktau_tau_report_events(int by_thread);

enum ktau_tau_memory { KTAU_TAU_HEAP, KTAU_TAU_HEADROOM, KTAU_TAU_FOOTPRINT };
void ktau_tau_sample_memory(enum ktau_tau_memory kind);
void ktau_tau_enable_memory(enum ktau_tau_memory kind, int enabled);

void ktau_tau_context_metadata(const char *key, const char *value);
/* The kind is 's' for a string, 'l' for a literal of JSON, 'n' for a number, 'a' for an array of
 * that length, or 'o' for an object. */
struct ktau_tau_value *ktau_tau_value_new(char kind, const char *text, double number);
void ktau_tau_value_put(struct ktau_tau_value *into, const char *key, int index,
                        const struct ktau_tau_value *value);
void ktau_tau_value_keep(const char *key, const struct ktau_tau_value *value);

/* Queries of this thread. A place for a result may be NULL. The arrays are the caller's to free,
 * and the names in them are not. The kind is 't' for timers, 'e' for events or 'm' for metrics. */
void ktau_tau_names(char kind, const char ***names, int *count);
void ktau_tau_timer_values(const char *const *names, int count, double ***exclusive,
                           double ***inclusive, int **calls, int **subcalls);
void ktau_tau_handle_values(const void *timer, double *exclusive, double *inclusive, long *calls,
                            long *subcalls);
void ktau_tau_event_values(const char *const *names, int count, int **samples, double **max,
                           double **min, double **mean, double **sum_of_squares);
/* The root has depth 1. Without a profiler the depth is 0, which has NULL for a name. */
size_t ktau_tau_depth(void);
const char *ktau_tau_name_at(size_t depth);

void ktau_tau_set_node(int node);
int ktau_tau_node(void);
int ktau_tau_thread(void);
int ktau_tau_task(void);
/* Puts a warning into the profile. */
void ktau_tau_unmeasured(const char *what, const char *instead);

#ifdef __cplusplus
}
#endif

/* Compilers drop a call behind `0 ?` even when they do not optimise. */
#ifdef KTAU_DISABLE
#define KTAU_TAU_DO_(call) (0 ? (void)(call) : (void)0)
#define KTAU_TAU_GET_(call, disabled) __extension__({ 0 ? (call) : (disabled); })
#else
#define KTAU_TAU_DO_(call) ((void)(call))
#define KTAU_TAU_GET_(call, disabled) (call)
#endif

#define KTAU_TAU_INLINE_ __attribute__((always_inline, no_instrument_function, unused)) inline

/* In C++, a name may be a std::string. */
#ifdef __cplusplus
#include <string>
KTAU_TAU_INLINE_ const char *ktau_tau_text_(const char *text) { return text; }
KTAU_TAU_INLINE_ const char *ktau_tau_text_(const std::string &text) { return text.c_str(); }
#else
#define ktau_tau_text_(text) (text)
#endif

#ifdef KTAU_DISABLE
#define KTAU_TAU_NTH_(name, type, group, iteration, spaced) \
    (KTAU_UNUSED_(name), KTAU_UNUSED_(type), KTAU_UNUSED_(group), (const ktau_region *)0)
#else
#define KTAU_TAU_NTH_(name, type, group, iteration, spaced) \
    ktau_tau_timer(ktau_tau_text_(name), ktau_tau_text_(type), (TauGroup_t)(group), iteration, spaced)
#endif
#define KTAU_TAU_REGION_(name, type, group) KTAU_TAU_NTH_(name, type, group, -1, 0)

/* Declares a handle that is made each time, or only when it is first reached. */
#define KTAU_TAU_HANDLE_(variable, region) const ktau_region *variable __attribute__((unused)) = region;
#if defined(KTAU_DISABLE)
#define KTAU_TAU_STATIC_(variable, region) KTAU_TAU_HANDLE_(variable, region)
#elif defined(__cplusplus)
#define KTAU_TAU_STATIC_(variable, region) static KTAU_TAU_HANDLE_(variable, region)
#else
#define KTAU_TAU_STATIC_(variable, region)                                                    \
    static const ktau_region *ktau_tau_kept_##variable;                                       \
    KTAU_TAU_HANDLE_(variable, __atomic_load_n(&ktau_tau_kept_##variable, __ATOMIC_ACQUIRE)   \
                                   ? __atomic_load_n(&ktau_tau_kept_##variable, __ATOMIC_ACQUIRE) \
                                   : ktau_tau_keep_(&ktau_tau_kept_##variable, region))
__attribute__((no_instrument_function)) static __inline__ const ktau_region *ktau_tau_keep_(
    const ktau_region **place, const ktau_region *region) {
    __atomic_store_n(place, region, __ATOMIC_RELEASE);
    return region;
}
#endif

#endif
