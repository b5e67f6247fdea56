/* ktau: merged kernel and user profiling. Link with -lktau.
 *
 * Every function here may be called from any thread and from signal handlers, and leaves errno
 * alone. With no ktaud attached and no PROFILEDIR set, they return at once. */

#ifndef KTAU_H
#define KTAU_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Starts and stops a region on this thread. Names are copied on first use. */
void ktau_start(const char *name);
void ktau_stop(const char *name);

/* A region that ends with the enclosing block. */
#define KTAU_SCOPE(name) KTAU_SCOPE_(name, __COUNTER__)

/* The rest serves the macros. */

struct ktau_site {
    const char *file;
    uint32_t line;
    uint32_t flags;
    const char *name;
    uint64_t key;
};

/* Points to 1 while nobody is profiling. */
extern const volatile uint64_t *const ktau_beacon;

/* Returns what ktau_scope_leave needs, or 0 if the region is not recorded. The caller's frame and
 * the variable that takes the result tell which scopes a longjmp has left. */
uint64_t ktau_scope_enter(struct ktau_site *site, const char *name, int name_is_constant,
                          uintptr_t frame, uintptr_t guard);
void ktau_scope_leave(uint64_t key);

static inline void ktau_scope_end_(const uint64_t *key) {
    if (__builtin_expect(*key != 0, 0)) ktau_scope_leave(*key);
}

#define KTAU_SCOPE_(name, id) KTAU_SCOPE_AS_(name, id)
#define KTAU_SCOPE_AS_(name, id)                                                       \
    static struct ktau_site ktau_site_##id = {__FILE__, __LINE__, 0, 0, 0};            \
    const uint64_t ktau_scope_##id __attribute__((cleanup(ktau_scope_end_), unused)) = \
        __builtin_expect(*ktau_beacon == 1, 1)                                         \
            ? 0                                                                        \
            : ktau_scope_enter(&ktau_site_##id, (name), __builtin_constant_p(name),    \
                               (uintptr_t)__builtin_frame_address(0),                  \
                               (uintptr_t)&ktau_scope_##id)

#ifdef __cplusplus
}
#endif

#endif
