/* TAU's queries of the calling thread. The one metric is TIME, in microseconds. While nobody is
 * profiling, lists are empty, times are NaN and counts are -1. */

#ifndef KTAU_TAU_QUERIES_H
#define KTAU_TAU_QUERIES_H

#include "tau_library.h"

#ifndef TAU_MAX_COUNTERS
#define TAU_MAX_COUNTERS 25
#endif

#define KTAU_TAU_NAMES_(kind, names, count) \
    (*(names) = 0, *(count) = 0, KTAU_TAU_DO_(ktau_tau_names(kind, names, count)));
#define TAU_GET_FUNC_NAMES(names, count) KTAU_TAU_NAMES_('t', &(names), &(count))
#define TAU_GET_EVENT_NAMES(names, count) KTAU_TAU_NAMES_('e', &(names), &(count))
#define TAU_GET_COUNTER_NAMES(names, count) KTAU_TAU_NAMES_('m', &(names), &(count))
#define TAU_GET_FUNC_VALS(names, count, exclusive, inclusive, calls, subcalls, metrics, metric_count) \
    KTAU_TAU_DO_(ktau_tau_timer_values(names, count, &(exclusive), &(inclusive), &(calls),         \
                                       &(subcalls))),                                              \
        TAU_GET_COUNTER_NAMES(metrics, metric_count)
#define TAU_GET_EVENT_VALS(names, count, samples, max, min, mean, sum_of_squares)       \
    KTAU_TAU_DO_(ktau_tau_event_values(names, count, &(samples), &(max), &(min), &(mean), \
                                       &(sum_of_squares)));

#define TAU_PROFILER_GET_COUNTER_INFO(names, count) KTAU_TAU_NAMES_('m', (const char ***)(names), count)
#define TAU_PROFILER_GET_EXCLUSIVE_VALUES(timer, values) \
    KTAU_TAU_DO_(ktau_tau_handle_values(timer, (double *)(values), 0, 0, 0));
#define TAU_PROFILER_GET_INCLUSIVE_VALUES(timer, values) \
    KTAU_TAU_DO_(ktau_tau_handle_values(timer, 0, (double *)(values), 0, 0));
#define TAU_PROFILER_GET_CALLS(timer, calls) KTAU_TAU_DO_(ktau_tau_handle_values(timer, 0, 0, calls, 0))
#define TAU_PROFILER_GET_CHILD_CALLS(timer, calls) \
    KTAU_TAU_DO_(ktau_tau_handle_values(timer, 0, 0, 0, calls));

#define TAU_PROFILER_GET_COUNTER_INFO_TASK(names, count, task) TAU_PROFILER_GET_COUNTER_INFO(names, count)
#define TAU_PROFILER_GET_EXCLUSIVE_VALUES_TASK(timer, values, task) \
    KTAU_TAU_DO_(ktau_tau_handle_values(timer, (double *)(values), 0, 0, 0))
#define TAU_PROFILER_GET_INCLUSIVE_VALUES_TASK(timer, values, task) \
    KTAU_TAU_DO_(ktau_tau_handle_values(timer, 0, (double *)(values), 0, 0))
#define TAU_PROFILER_GET_CALLS_TASK(timer, calls, task) TAU_PROFILER_GET_CALLS(timer, calls)
#define TAU_PROFILER_GET_CHILD_CALLS_TASK(timer, calls, task) \
    KTAU_TAU_DO_(ktau_tau_handle_values(timer, 0, 0, 0, calls))

/* The open timers. An event is its depth, and so holds while that timer runs. */
#define TAU_QUERY_DECLARE_EVENT(event) void *event;
#define TAU_QUERY_GET_CURRENT_EVENT(event) (event) = (void *)KTAU_TAU_GET_(ktau_tau_depth(), (size_t)0);
#define TAU_QUERY_GET_PARENT_EVENT(event) (event) = (void *)((size_t)(event) - ((event) != 0));
#define TAU_QUERY_GET_EVENT_NAME(event, name) \
    (name) = (char *)KTAU_TAU_GET_(ktau_tau_name_at((size_t)(event)), (const char *)0);

#endif
