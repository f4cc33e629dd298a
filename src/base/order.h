/* Memory ordering. Each barrier is named for its purpose. The compiler's own macros choose the
 * instructions, and an unknown architecture gets C11's portable fences. */
#ifndef FARSIDE_BASE_ORDER_H
#define FARSIDE_BASE_ORDER_H

#include <stdatomic.h>

/* A thread that sees a store made after this barrier also sees every load and store before it as
 * complete. Pairs with order_after_flag, or with an acquire load of the flag. */
static inline void order_payload_before_flag(void)
{
    atomic_thread_fence(memory_order_release);
}

/* After loading a flag, this makes the payload that was published before the flag visible. */
static inline void order_after_flag(void)
{
    atomic_thread_fence(memory_order_acquire);
}

/* Earlier stores are visible to every process before any later load is made. */
static inline void order_completion(void)
{
#if defined(__x86_64__)
    /* Some compilers would emit mfence, which is many times slower. The word is below the stack
     * pointer so that a following `ret` does not wait for it; adding zero harms nothing there. */
    __asm__ volatile("lock addl $0, -8(%%rsp)" ::: "memory", "cc");
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* order_completion, for a caller whose next step is a sequentially consistent read-modify-write.
 * On x86 that instruction is a full barrier by itself. */
static inline void order_completion_before_update(void)
{
#if defined(__x86_64__)
    atomic_signal_fence(memory_order_seq_cst);
#else
    order_completion();
#endif
}

/* order_completion, where a sequentially consistent read-modify-write has come after the stores. */
static inline void order_completion_after_atomic(void)
{
#if defined(__x86_64__)
    atomic_signal_fence(memory_order_seq_cst);
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Between "publish work" and "is the other side asleep?", and between "I am asleep" and "is there
 * work?". With it on both sides, at least one of them sees the other. */
static inline void order_doorbell(void)
{
    order_completion();
}

/* Orders nothing: starts to take a cache line from the other processors. On x86 the compiler's own
 * prefetch only reads, unless the whole build is for newer processors. */
static inline void cpu_prefetch_to_write(const void *address)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Orders nothing: tells the processor that this is a spin loop. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __asm__ volatile("pause" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("yield" ::: "memory");
#else
    atomic_signal_fence(memory_order_seq_cst);
#endif
}

#endif
