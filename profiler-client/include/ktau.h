/* ktau: merged kernel and user profiling. Link with -lktau.
 *
 * Every function here may be called from any thread, and leaves errno alone. Those that are not
 * marked "allocates" may be called from signal handlers. With no ktaud attached and no PROFILEDIR
 * set, they return at once. With -DKTAU_DISABLE they leave no code, and need no library.
 * docs/instrumenting.md is the manual. */

#ifndef KTAU_H
#define KTAU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A region's flags: at most one kind, and KTAU_SEPARATE to keep it apart from regions of the same
 * name at other sites. */
enum {
    KTAU_KIND_FUNCTION = 0,
    KTAU_KIND_MARKER = 1 << 9,
    KTAU_KIND_WRAPPER = 1 << 10,
    KTAU_KIND_GENERAL = 3 << 9,
    KTAU_SEPARATE = 1 << 8
};

enum ktau_group {
    KTAU_SYSCALL, KTAU_IRQ, KTAU_BH, KTAU_SCHED, KTAU_EXCEPT, KTAU_SIGNAL, KTAU_SOCKET, KTAU_TCP,
    KTAU_ICMP, KTAU_KERNEL, KTAU_GROUPS
};

/* Stands for a figure that is unknown. It is not 0, and is over every limit. */
#define KTAU_NOT_MEASURED UINT64_MAX

struct ktau_amount {
    uint64_t calls, time_ns, exclusive_ns;
};

struct ktau_cost {
    uint64_t wall_ns, user_ns;
    struct ktau_amount groups[KTAU_GROUPS];
};

/* One call path. Calls, costs and is_open are the path's; the rest is its region's on any path. */
struct ktau_call {
    const char *name, *file;
    const char *labels; /* joined by commas */
    uint32_t line;
    uint32_t depth; /* its caller is the last earlier call with a smaller one */
    uint32_t order; /* 1 for the region that was entered first */
    uint32_t threads, kind;
    uint16_t is_open, is_throttled;
    uint64_t calls, errors, shortest_ns, longest_ns;
    uint64_t longest_gap_ns; /* without any start or stop, just before it was entered */
    struct ktau_cost total, self;
};

struct ktau_snapshot {
    const struct ktau_call *calls; /* depth first; calls[0] is the root */
    size_t count;
    uint64_t missing_threads;
    const char *text;
};

typedef char ktau_sizes_match_the_library_[sizeof(struct ktau_call) == 600 ? 1 : -1];

/* What a binding for another language can lose. docs/losses.md explains each. */
enum ktau_loss { KTAU_HOOK_REPLACED, KTAU_HOOK_CALL_MISSED, KTAU_CHILD_TERMINATED };

/* A name that has been copied and hashed once. It is never freed. */
typedef struct ktau_region ktau_region;

#ifndef KTAU_DISABLE

/* Starts and stops a region on this thread. Names are copied on first use. */
void ktau_start(const char *name);
void ktau_stop(const char *name);

/* A region that ends with the enclosing block. */
#define KTAU_SCOPE(name) KTAU_SCOPE_WITH(name, 0)
#define KTAU_SCOPE_WITH(name, flags) \
    KTAU_SCOPE_(name, __builtin_constant_p(name), flags, __COUNTER__)

/* A region that is named after the enclosing function. */
#ifdef __cplusplus
#define KTAU_FUNCTION() KTAU_SCOPE_(__PRETTY_FUNCTION__, 1, 0, __COUNTER__)
#else
#define KTAU_FUNCTION() KTAU_SCOPE_(__func__, 1, 0, __COUNTER__)
#endif

/* Regions by handle, for bindings and for names made at run time. Equal arguments give the same
 * handle. `file` may be NULL. */
const ktau_region *ktau_region_get(const char *name, const char *file, uint32_t line,
                                   uint32_t flags);
void ktau_region_start(const ktau_region *region);
void ktau_region_stop(const ktau_region *region);
void ktau_stop_innermost(void);
/* The handle with which to go on with a call that was stopped for a while, as a coroutine's is.
 * Its starts count as no new calls. */
const ktau_region *ktau_region_resumed(const ktau_region *region);
void ktau_count_loss(enum ktau_loss loss);

/* Says which implementation the innermost region uses, from here to the end of this call. */
void ktau_label(const char *label);
/* Flags this call of the innermost region as failed. */
void ktau_flag_error(void);
/* Adds a sample to a user event: count, minimum, maximum, mean and deviation. */
void ktau_event(const char *name, double value);
/* Keeps a value with this thread's profile. */
void ktau_metadata(const char *key, const char *value);
void ktau_name_thread(const char *name);
/* Counts an allocation. With a NULL file, its site is the innermost region's. See ktau_new.h. */
void ktau_allocated(size_t bytes, const char *file, uint32_t line);

/* Stops this thread's clock: until it is resumed, nothing is part of any cost. */
void ktau_pause(void);
void ktau_resume(void);
/* Switches the recording of regions on or off, in all threads. */
void ktau_set_enabled(int enabled);
/* Forgets all figures. Open regions stay open. Allocates. */
void ktau_reset(void);
/* Records in memory if nobody else is profiling, and keeps ended threads for snapshots. Allocates. */
void ktau_collect(void);
/* Writes the profile so far, or asks ktaud to. 0, or -1. Allocates. */
int ktau_dump(void);
/* Sets the N of the process's own profile.N.C.T, where the environment gives no rank. */
void ktau_set_node(int node);
/* The id of the run in a process that profiles itself into PROFILEDIR, or NULL. A program that it
 * starts joins that run if KTAU_PARENT_RUN holds the id. */
const char *ktau_run_id(void);

/* The call tree of this thread or of all, with open regions counted up to now. Allocates. */
struct ktau_snapshot *ktau_snapshot_take(int all_threads);
void ktau_snapshot_free(struct ktau_snapshot *snapshot);
/* Prints a snapshot to standard error. Allocates. */
void ktau_print(int all_threads);
/* What work(argument) costs this thread. Allocates. */
struct ktau_cost ktau_measure(void (*work)(void *), void *argument);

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

/* For TAU.h: a region named as TAU does, with an iteration unless that is negative; and a sample of
 * the user event that has a region's name. */
const ktau_region *ktau_region_of_tau(const char *name, const char *type, int iteration);
void ktau_region_sample(const ktau_region *event, double value, int with_context);

__attribute__((no_instrument_function)) static inline void ktau_scope_end_(const uint64_t *key) {
    if (__builtin_expect(*key != 0, 0)) ktau_scope_leave(*key);
}

#define KTAU_SCOPE_(name, constant, flags, id) KTAU_SCOPE_AS_(name, constant, flags, id)
#define KTAU_SCOPE_AS_(name, constant, flags, id)                                      \
    static struct ktau_site ktau_site_##id = {__FILE__, __LINE__, (flags), 0, 0};      \
    const uint64_t ktau_scope_##id __attribute__((cleanup(ktau_scope_end_), unused)) = \
        __builtin_expect(*ktau_beacon == 1, 1)                                         \
            ? 0                                                                        \
            : ktau_scope_enter(&ktau_site_##id, (name), constant,                      \
                               (uintptr_t)__builtin_frame_address(0),                  \
                               (uintptr_t)&ktau_scope_##id)

#else /* KTAU_DISABLE. Arguments count as used, and are not evaluated. */

#define KTAU_UNUSED_(value) ((void)(0 ? ((void)(value), 0) : 0))

#define ktau_start(name) KTAU_UNUSED_(name)
#define ktau_stop(name) KTAU_UNUSED_(name)
#define KTAU_SCOPE(name) KTAU_UNUSED_(name)
#define KTAU_SCOPE_WITH(name, flags) KTAU_UNUSED_(name)
#define KTAU_FUNCTION() ((void)0)
#define ktau_region_get(name, file, line, flags) \
    (KTAU_UNUSED_(name), KTAU_UNUSED_(file), KTAU_UNUSED_(line), (const ktau_region *)0)
#define ktau_region_start(region) KTAU_UNUSED_(region)
#define ktau_region_stop(region) KTAU_UNUSED_(region)
#define ktau_stop_innermost() ((void)0)
#define ktau_region_resumed(region) (KTAU_UNUSED_(region), (const ktau_region *)0)
#define ktau_count_loss(loss) KTAU_UNUSED_(loss)
#define ktau_label(label) KTAU_UNUSED_(label)
#define ktau_flag_error() ((void)0)
#define ktau_event(name, value) (KTAU_UNUSED_(name), KTAU_UNUSED_(value))
#define ktau_metadata(key, value) (KTAU_UNUSED_(key), KTAU_UNUSED_(value))
#define ktau_name_thread(name) KTAU_UNUSED_(name)
#define ktau_allocated(bytes, file, line) (KTAU_UNUSED_(bytes), KTAU_UNUSED_(file), KTAU_UNUSED_(line))
#define ktau_pause() ((void)0)
#define ktau_resume() ((void)0)
#define ktau_set_enabled(enabled) KTAU_UNUSED_(enabled)
#define ktau_reset() ((void)0)
#define ktau_collect() ((void)0)
#define ktau_dump() __extension__({ -1; })
#define ktau_set_node(node) KTAU_UNUSED_(node)
#define ktau_run_id() ((const char *)0)
/* There is no snapshot, and not even the wall time is measured. */
#define ktau_snapshot_take(all_threads) (KTAU_UNUSED_(all_threads), (struct ktau_snapshot *)0)
#define ktau_snapshot_free(snapshot) KTAU_UNUSED_(snapshot)
#define ktau_print(all_threads) KTAU_UNUSED_(all_threads)
#define ktau_measure(work, argument)                             \
    __extension__({                                              \
        struct ktau_cost ktau_cost_;                             \
        __builtin_memset(&ktau_cost_, 0xff, sizeof(ktau_cost_)); \
        (work)(argument);                                        \
        ktau_cost_;                                              \
    })
#define ktau_region_of_tau(name, type, iteration) ktau_region_get(name, type, iteration, 0)
#define ktau_region_sample(event, value, with_context) ktau_event(event, value)

#endif

#ifdef __cplusplus
}

namespace ktau {

/* A region that lasts as long as this object, which must end on the thread that made it.
 * KTAU_SCOPE is faster where the name is a constant. */
class Scope {
public:
    __attribute__((always_inline, no_instrument_function)) explicit Scope(
        const char *name, uint32_t flags = 0, const char *file = __builtin_FILE(),
        uint32_t line = __builtin_LINE())
        : region_(0) {
#ifndef KTAU_DISABLE
        if (*ktau_beacon == 1) return;
        region_ = ktau_region_get(name, file, line, flags);
        ktau_region_start(region_);
#else
        (void)name, (void)flags, (void)file, (void)line;
#endif
    }
    __attribute__((always_inline, no_instrument_function)) ~Scope() {
        if (region_) ktau_region_stop(region_);
    }

private:
    Scope(const Scope &);
    Scope &operator=(const Scope &);
    const ktau_region *region_;
};

} /* namespace ktau */
#endif

#endif
