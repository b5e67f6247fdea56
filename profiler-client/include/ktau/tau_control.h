/* TAU's start-up, numbers and dumps. ktau needs no start-up call, and notices threads and forks. */

#ifndef KTAU_TAU_CONTROL_H
#define KTAU_TAU_CONTROL_H

#include "tau_unmeasured.h"

#define TAU_PROFILE_INIT(argc, argv) ((void)(argc), (void)(argv));
#define TAU_INIT(argc, argv) ((void)(argc), (void)(argv));
#define TAU_PROFILE_EXIT(message) ((void)(message), (void)ktau_dump());
#define TAU_ENABLE_INSTRUMENTATION() ktau_set_enabled(1);
#define TAU_DISABLE_INSTRUMENTATION() ktau_set_enabled(0);

#define TAU_PROFILE_SET_NODE(node) KTAU_TAU_DO_(ktau_tau_set_node(node));
#define TAU_PROFILE_SET_CONTEXT(context) ((void)(context));
#define TAU_PROFILE_SET_THREAD(thread) ((void)(thread));
#define TAU_PROFILE_GET_NODE() KTAU_TAU_GET_(ktau_tau_node(), -1);
#define TAU_PROFILE_GET_CONTEXT() __extension__({ 0; });
#define TAU_PROFILE_GET_THREAD() KTAU_TAU_GET_(ktau_tau_thread(), -1);
#define TAU_REGISTER_THREAD() ((void)0);

enum TauFork_t { TAU_EXCLUDE_PARENT_DATA, TAU_INCLUDE_PARENT_DATA };
#define TAU_REGISTER_FORK(node, data)                                                    \
    (data) == TAU_INCLUDE_PARENT_DATA                                                    \
        ? KTAU_TAU_UNMEASURED_("TAU_INCLUDE_PARENT_DATA", "--on-fork include does that") \
        : (void)0,                                                                       \
        TAU_PROFILE_SET_NODE(node)

/* Every dump replaces the run's profile. */
#define KTAU_TAU_DUMP_(form) \
    KTAU_TAU_UNMEASURED_("the form of " form, "the whole profile is written, over the last one"), TAU_DB_DUMP()
#define TAU_DB_DUMP() ((void)ktau_dump());
#define TAU_DB_MERGED_DUMP() TAU_DB_DUMP()
#define TAU_ONLINE_DUMP() ((void)ktau_dump())
#define TAU_DB_DUMP_PREFIX(prefix) (void)(prefix), KTAU_TAU_DUMP_("TAU_DB_DUMP_PREFIX")
#define TAU_DB_DUMP_PREFIX_TASK(prefix, task) (void)(task), TAU_DB_DUMP_PREFIX(prefix)
#define TAU_DB_DUMP_INCR() KTAU_TAU_DUMP_("TAU_DB_DUMP_INCR")
#define TAU_DUMP_FUNC_NAMES() KTAU_TAU_DUMP_("TAU_DUMP_FUNC_NAMES")
#define TAU_DUMP_FUNC_VALS(names, count) (void)(names), (void)(count), KTAU_TAU_DUMP_("TAU_DUMP_FUNC_VALS")
#define TAU_DUMP_FUNC_VALS_INCR(names, count) TAU_DUMP_FUNC_VALS(names, count)
#define TAU_DB_PURGE() ktau_reset();
#define Tau_dump() ktau_dump()

#define TAU_MAPPING_PROFILE_EXIT(message, thread) TAU_PROFILE_EXIT(message)
#define TAU_MAPPING_PROFILE_SET_NODE(node, thread) TAU_PROFILE_SET_NODE(node)
#define TAU_MAPPING_DB_DUMP(thread) TAU_DB_DUMP()
#define TAU_MAPPING_DB_PURGE(thread) TAU_DB_PURGE()

#endif
