/* Counts C++ allocations for the region that makes them.
 *
 * In one source file of the program, define KTAU_DEFINE_NEW before including this header. That
 * replaces the global operator new and delete. Anywhere, `KTAU_NEW T(...)` is `new T(...)` with its
 * own file and line for a site; other allocations have the site of the innermost region. */

#ifndef KTAU_NEW_H
#define KTAU_NEW_H

#include <cstdlib>
#include <new>

#include "ktau.h"

#ifdef KTAU_DISABLE
#define KTAU_NEW new
#else
#define KTAU_NEW new (ktau::AllocationSite{__FILE__, __LINE__})

namespace ktau {

struct AllocationSite {
    const char *file;
    uint32_t line;
};

/* The site of the allocation that this thread is about to make. */
__attribute__((no_instrument_function)) inline AllocationSite &next_allocation_site() {
    static thread_local AllocationSite site;
    return site;
}

} /* namespace ktau */

inline void *operator new(std::size_t bytes, ktau::AllocationSite site) {
    ktau::next_allocation_site() = site;
    return ::operator new(bytes);
}
inline void *operator new[](std::size_t bytes, ktau::AllocationSite site) {
    ktau::next_allocation_site() = site;
    return ::operator new[](bytes);
}
inline void operator delete(void *block, ktau::AllocationSite) noexcept { ::operator delete(block); }
inline void operator delete[](void *block, ktau::AllocationSite) noexcept {
    ::operator delete[](block);
}

#ifdef __cpp_aligned_new
inline void *operator new(std::size_t bytes, std::align_val_t alignment, ktau::AllocationSite site) {
    ktau::next_allocation_site() = site;
    return ::operator new(bytes, alignment);
}
inline void *operator new[](std::size_t bytes, std::align_val_t alignment, ktau::AllocationSite site) {
    ktau::next_allocation_site() = site;
    return ::operator new[](bytes, alignment);
}
inline void operator delete(void *block, std::align_val_t alignment, ktau::AllocationSite) noexcept {
    ::operator delete(block, alignment);
}
inline void operator delete[](void *block, std::align_val_t alignment, ktau::AllocationSite) noexcept {
    ::operator delete[](block, alignment);
}
#endif

#ifdef KTAU_DEFINE_NEW

/* An alignment of 0 is malloc's. */
static void *ktau_new_(std::size_t bytes, std::size_t alignment) {
    const ktau::AllocationSite site = ktau::next_allocation_site();
    ktau::next_allocation_site() = ktau::AllocationSite();
    for (const std::size_t size = bytes ? bytes : 1;;) {
        void *block = alignment ? nullptr : std::malloc(size);
        if (alignment) {
            const std::size_t least = alignment < sizeof(void *) ? sizeof(void *) : alignment;
            if (posix_memalign(&block, least, size) != 0) block = nullptr;
        }
        if (block) {
            ktau_allocated(bytes, site.file, site.line);
            return block;
        }
        const std::new_handler handler = std::get_new_handler();
#ifdef __cpp_exceptions
        if (!handler) throw std::bad_alloc();
#else
        if (!handler) std::abort();
#endif
        handler();
    }
}

/* The standard library's array and nothrow forms call these. Inlined, they would make the compiler
 * warn that new is paired with free. */
#define KTAU_NOT_INLINED_ __attribute__((noinline))
KTAU_NOT_INLINED_ void *operator new(std::size_t bytes) { return ktau_new_(bytes, 0); }
KTAU_NOT_INLINED_ void operator delete(void *block) noexcept { std::free(block); }
KTAU_NOT_INLINED_ void operator delete(void *block, std::size_t) noexcept { std::free(block); }
#ifdef __cpp_aligned_new
KTAU_NOT_INLINED_ void *operator new(std::size_t bytes, std::align_val_t alignment) {
    return ktau_new_(bytes, static_cast<std::size_t>(alignment));
}
KTAU_NOT_INLINED_ void operator delete(void *block, std::align_val_t) noexcept { std::free(block); }
KTAU_NOT_INLINED_ void operator delete(void *block, std::size_t, std::align_val_t) noexcept {
    std::free(block);
}
#endif

#endif /* KTAU_DEFINE_NEW */
#endif /* KTAU_DISABLE */
#endif
