/* TAU's user events, memory samples and metadata. */

#ifndef KTAU_TAU_EVENTS_H
#define KTAU_TAU_EVENTS_H

#include "tau_timers.h"

#define TAU_REGISTER_EVENT(event, name) TAU_PROFILE_TIMER(event, name, "", TAU_DEFAULT)
#define TAU_EVENT(event, value) ktau_region_sample((const ktau_region *)(event), (double)(value), 0);
#define TAU_EVENT_THREAD(event, value, thread) \
    ((void)(thread), ktau_region_sample((const ktau_region *)(event), (double)(value), 0))
#define TAU_TRIGGER_EVENT(name, value) ktau_event(ktau_tau_text_(name), (double)(value))
#define TAU_EVENT_SET_NAME(event, name) TAU_PROFILE_TIMER_SET_NAME(event, name)
#define TAU_REPORT_STATISTICS() KTAU_TAU_DO_(ktau_tau_report_events(0));
#define TAU_REPORT_THREAD_STATISTICS() KTAU_TAU_DO_(ktau_tau_report_events(1));
/* These only save TAU some work. All figures are kept. */
#define TAU_EVENT_DISABLE_MIN(event) ((void)(event));
#define TAU_EVENT_DISABLE_MAX(event) ((void)(event));
#define TAU_EVENT_DISABLE_MEAN(event) ((void)(event));
#define TAU_EVENT_DISABLE_STDDEV(event) ((void)(event));

#define TAU_REGISTER_CONTEXT_EVENT(event, name) TAU_REGISTER_EVENT(event, name)
#define TAU_CONTEXT_EVENT(event, value) KTAU_TAU_DO_(ktau_tau_context_event(event, (double)(value)));
#define TAU_CONTEXT_EVENT_THREAD(event, value, thread) (void)(thread), TAU_CONTEXT_EVENT(event, value)
#define TAU_TRIGGER_CONTEXT_EVENT(name, value) \
    KTAU_TAU_DO_(ktau_tau_context_event(KTAU_TAU_REGION_(name, "", TAU_DEFAULT), (double)(value)))
#define TAU_TRIGGER_CONTEXT_EVENT_THREAD(name, value, thread) \
    ((void)(thread), TAU_TRIGGER_CONTEXT_EVENT(name, value))
#define TAU_ENABLE_CONTEXT_EVENT(event) KTAU_TAU_DO_(ktau_tau_enable_context(event, 1));
#define TAU_DISABLE_CONTEXT_EVENT(event) KTAU_TAU_DO_(ktau_tau_enable_context(event, 0));

#define TAU_TRACE_SENDMSG(tag, peer, bytes) \
    (void)(tag), (void)(peer), TAU_TRIGGER_EVENT("Message size sent to all nodes", bytes);
#define TAU_TRACE_RECVMSG(tag, peer, bytes) \
    (void)(tag), (void)(peer), TAU_TRIGGER_EVENT("Message size received from all nodes", bytes);

#define TAU_TRACK_MEMORY_HERE() KTAU_TAU_DO_(ktau_tau_sample_memory(KTAU_TAU_HEAP))
#define TAU_TRACK_MEMORY_HEADROOM_HERE() KTAU_TAU_DO_(ktau_tau_sample_memory(KTAU_TAU_HEADROOM))
#define TAU_TRACK_MEMORY_FOOTPRINT_HERE() KTAU_TAU_DO_(ktau_tau_sample_memory(KTAU_TAU_FOOTPRINT))
#define TAU_ENABLE_TRACKING_MEMORY() KTAU_TAU_DO_(ktau_tau_enable_memory(KTAU_TAU_HEAP, 1))
#define TAU_DISABLE_TRACKING_MEMORY() KTAU_TAU_DO_(ktau_tau_enable_memory(KTAU_TAU_HEAP, 0))
#define TAU_ENABLE_TRACKING_MEMORY_HEADROOM() \
    KTAU_TAU_DO_(ktau_tau_enable_memory(KTAU_TAU_HEADROOM, 1))
#define TAU_DISABLE_TRACKING_MEMORY_HEADROOM() \
    KTAU_TAU_DO_(ktau_tau_enable_memory(KTAU_TAU_HEADROOM, 0))
#define TAU_NEW(expression, bytes) (ktau_allocated(bytes, __FILE__, __LINE__), expression)
#define TAU_DELETE(expression, variable) expression

#define TAU_METADATA(key, value) ktau_metadata(ktau_tau_text_(key), ktau_tau_text_(value));
#define TAU_METADATA_ITERATION(key, iteration, value)                                        \
    {                                                                                        \
        char tau_key[1024];                                                                  \
        __builtin_snprintf(tau_key, sizeof tau_key, "%s_|_%d", ktau_tau_text_(key), iteration); \
        TAU_METADATA(tau_key, value)                                                         \
    }
#define TAU_CONTEXT_METADATA(key, value) \
    KTAU_TAU_DO_(ktau_tau_context_metadata(ktau_tau_text_(key), ktau_tau_text_(value)));
#define TAU_PHASE_METADATA(key, value) TAU_CONTEXT_METADATA(key, value)

/* Structured metadata is kept as JSON. */
typedef struct ktau_tau_value Tau_metadata_value_t;
#define KTAU_TAU_VALUE_(variable, kind, text, number) \
    Tau_metadata_value_t *variable =                  \
        KTAU_TAU_GET_(ktau_tau_value_new(kind, text, (double)(number)), (Tau_metadata_value_t *)0);
#define TAU_METADATA_STRING(variable, text) KTAU_TAU_VALUE_(variable, 's', ktau_tau_text_(text), 0)
#define TAU_METADATA_INTEGER(variable, number) KTAU_TAU_VALUE_(variable, 'n', "", number)
#define TAU_METADATA_DOUBLE(variable, number) KTAU_TAU_VALUE_(variable, 'n', "", number)
#define TAU_METADATA_TRUE(variable) KTAU_TAU_VALUE_(variable, 'l', "true", 0)
#define TAU_METADATA_FALSE(variable) KTAU_TAU_VALUE_(variable, 'l', "false", 0)
#define TAU_METADATA_NULL(variable) KTAU_TAU_VALUE_(variable, 'l', "null", 0)
#define TAU_METADATA_ARRAY(variable, length) KTAU_TAU_VALUE_(variable, 'a', "", length)
#define TAU_METADATA_OBJECT(variable, key, value) \
    KTAU_TAU_VALUE_(variable, 'o', "", 0) TAU_METADATA_OBJECT_PUT(variable, key, value)
#define TAU_METADATA_ARRAY_PUT(array, index, value) \
    KTAU_TAU_DO_(ktau_tau_value_put(array, "", index, value));
#define TAU_METADATA_OBJECT_PUT(object, key, value) \
    KTAU_TAU_DO_(ktau_tau_value_put(object, ktau_tau_text_(key), 0, value));
#define TAU_STRUCTURED_METADATA(key, value) \
    { KTAU_TAU_DO_(ktau_tau_value_keep(ktau_tau_text_(key), value)); }

#endif
