#include "reference/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct team {
    int threads;
    int64_t items;
    reference_task *task;
    void *user;
    atomic_int ready;
    atomic_bool go;
} team;

typedef struct member {
    team *team;
    int index;
    bool spawned;
    pthread_t thread;
} member;

static void *work(void *argument) {
    const member *self = argument;
    team *all = self->team;
    atomic_fetch_add(&all->ready, 1);
    while (!atomic_load(&all->go))
        sched_yield();
    all->task(all->user, self->index, all->items * self->index / all->threads,
              all->items * (self->index + 1) / all->threads);
    return NULL;
}

void reference_parallel(int threads, int64_t items, reference_task *task, void *user) {
    team all = {.threads = threads, .items = items, .task = task, .user = user};
    member members[REFERENCE_MAX_THREADS];
    int spawned = 0;
    for (int i = 0; i < threads; i++) {
        members[i] = (member){.team = &all, .index = i};
        members[i].spawned = i > 0 && !pthread_create(&members[i].thread, NULL, work, &members[i]);
        spawned += members[i].spawned;
    }
    while (atomic_load(&all.ready) < spawned)
        sched_yield();
    atomic_store(&all.go, true);
    for (int i = 0; i < threads; i++) {
        if (members[i].spawned)
            pthread_join(members[i].thread, NULL);
        else
            work(&members[i]);
    }
}

int reference_threads_for(int64_t operations) {
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    int64_t useful = 1 + operations / (1 << 18);
    return (int)(useful < cores ? useful : cores);
}
