/* A thread pool. The caller publishes a job with a number of seats, which workers take to join it.
 * It runs items itself, and then withdraws the seats that nobody took. So it waits only for workers
 * that have joined, and never for one that is asleep or descheduled. */
#include "cpu_fallback/pool.h"

#include "core/matrix.h"

#include <fenv.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Less work than this is over before another thread could join it. */
    VALUES_PER_THREAD = 32768,
    /* Workers spin this long before they sleep, since waking one takes longer than the gap between
     * the steps of a call. */
    SPIN_NANOSECONDS = 50000
};

typedef struct running_job {
    const ffk_cpu_job *job;
    atomic_int_fast64_t next_item;
    atomic_int next_slot;
} running_job;

struct ffk_cpu_pool {
    ffk_parallel_for *parallel_for;
    void *parallel_for_user;
    size_t bytes;
    int32_t threads;
    /* The id of the process that has the workers, negated while it starts them. A mismatch reveals
     * a fork, without the global list of pools that pthread_atfork() would need. */
    _Atomic(pid_t) owner;

    pthread_mutex_t turn;
    sem_t seats, finished;
    running_job *current; /* NULL tells a worker that joins to exit. */
    int32_t worker_count;
    pthread_t workers[];
};

static void work(void *argument, int32_t slot) {
    running_job *running = argument;
    const ffk_cpu_job job = *running->job;
    /* Runtimes often flush subnormals to zero, and on some of their threads only. */
    fenv_t previous;
    fegetenv(&previous);
    fesetenv(FE_DFL_ENV);
    for (int64_t item; (item = atomic_fetch_add(&running->next_item, 1)) < job.items;) {
        job.run(job.argument, item, slot);
    }
    fesetenv(&previous);
}

static int64_t nanoseconds(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Leaves the core to its other hardware thread. */
static void relax(void) {
#if defined(__GNUC__) && defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__GNUC__) && defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void spin_then_sleep(sem_t *semaphore) {
    for (const int64_t end = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < end; relax()) {
        if (sem_trywait(semaphore) == 0) {
            return;
        }
    }
    while (sem_wait(semaphore) != 0) {
        /* A signal interrupted the wait. */
    }
}

static void *worker_main(void *argument) {
    ffk_cpu_pool *pool = argument;
    (void)pthread_setname_np(pthread_self(), "ffk");
    sem_post(&pool->finished);
    for (;;) {
        spin_then_sleep(&pool->seats);
        running_job *running = pool->current;
        if (!running) {
            return NULL;
        }
        work(running, atomic_fetch_add(&running->next_slot, 1));
        sem_post(&pool->finished);
    }
}

/* In a forked child the locks may be held by threads that are gone, so all of them are renewed. */
static void start_workers(ffk_cpu_pool *pool) {
    pthread_mutex_init(&pool->turn, NULL);
    sem_init(&pool->seats, 0, 0);
    sem_init(&pool->finished, 0, 0);

    /* Workers inherit this mask, which leaves the program's signals to its own threads. */
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pool->worker_count = 0;
    while (pool->worker_count < pool->threads - 1 &&
           pthread_create(&pool->workers[pool->worker_count], NULL, worker_main, pool) == 0) {
        pool->worker_count++;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    /* A thread that is still starting may hold a lock, for example in a sanitizer's allocator. A
     * child forked at that moment would deadlock on it. */
    for (int32_t i = 0; i < pool->worker_count; i++) {
        spin_then_sleep(&pool->finished);
    }
    atomic_store(&pool->owner, getpid());
}

/* False while another thread of a forked child is starting them. */
static bool workers_ready(ffk_cpu_pool *pool) {
    const pid_t self = getpid();
    pid_t owner = atomic_load(&pool->owner);
    if (owner != self && owner != -self &&
        atomic_compare_exchange_strong(&pool->owner, &owner, -self)) {
        start_workers(pool);
        return true;
    }
    return owner == self;
}

static void offer_seats(ffk_cpu_pool *pool, running_job *running, int32_t seats) {
    pool->current = running;
    for (int32_t i = 0; i < seats; i++) {
        sem_post(&pool->seats);
    }
}

static void work_with_workers(ffk_cpu_pool *pool, running_job *running, int32_t seats) {
    pthread_mutex_lock(&pool->turn);
    offer_seats(pool, running, seats);
    work(running, 0);
    while (seats > 0 && sem_trywait(&pool->seats) == 0) {
        seats--;
    }
    for (; seats > 0; seats--) {
        spin_then_sleep(&pool->finished);
    }
    pthread_mutex_unlock(&pool->turn);
}

void ffk_cpu_pool_run(ffk_cpu_pool *pool, const ffk_cpu_job *job) {
    const int64_t useful = ffk_min(job->items, job->values / VALUES_PER_THREAD);
    const int32_t threads = (int32_t)ffk_min(useful, pool->threads);
    running_job running = {job, .next_item = 0, .next_slot = 1};
    if (threads > 1 && pool->parallel_for) {
        pool->parallel_for(pool->parallel_for_user, threads, work, &running);
    } else if (threads > 1 && workers_ready(pool)) {
        work_with_workers(pool, &running, threads - 1);
    } else {
        work(&running, 0);
    }
}

ffk_cpu_pool *ffk_cpu_pool_create(const ffk_context_desc *desc, const ffk_allocator *allocator,
                                  int32_t threads) {
    const size_t bytes = sizeof(ffk_cpu_pool) + (size_t)threads * sizeof(pthread_t);
    ffk_cpu_pool *pool =
        allocator->allocate(allocator->user, FFK_MEMORY_HOST, bytes, _Alignof(max_align_t), NULL);
    if (!pool) {
        return NULL;
    }
    pool->parallel_for = desc->parallel_for;
    pool->parallel_for_user = desc->parallel_for_user;
    pool->bytes = bytes;
    pool->threads = threads;
    atomic_init(&pool->owner, 0);
    if (!pool->parallel_for) {
        start_workers(pool);
        pool->threads = pool->worker_count + 1;
    }
    return pool;
}

void ffk_cpu_pool_destroy(ffk_cpu_pool *pool, const ffk_allocator *allocator) {
    if (atomic_load(&pool->owner) == getpid()) {
        offer_seats(pool, NULL, pool->worker_count);
        for (int32_t i = 0; i < pool->worker_count; i++) {
            pthread_join(pool->workers[i], NULL);
        }
        sem_destroy(&pool->finished);
        sem_destroy(&pool->seats);
        pthread_mutex_destroy(&pool->turn);
    }
    allocator->release(allocator->user, FFK_MEMORY_HOST, pool, pool->bytes);
}

int32_t ffk_cpu_pool_threads(const ffk_cpu_pool *pool) {
    return pool->threads;
}
