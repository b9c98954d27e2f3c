/* Written by cubuild: OpenMP for one thread, where the cross compiler has no runtime for it. */
#ifndef CUBUILD_OMP_H
#define CUBUILD_OMP_H

#include <pthread.h>

typedef pthread_mutex_t omp_lock_t;
typedef pthread_mutex_t omp_nest_lock_t;

static inline int omp_get_max_threads(void) { return 1; }
static inline int omp_get_num_threads(void) { return 1; }
static inline int omp_get_num_procs(void) { return 1; }
static inline int omp_get_thread_num(void) { return 0; }
static inline int omp_in_parallel(void) { return 0; }
static inline void omp_set_num_threads(int count) { (void)count; }

/* The caller may have threads of its own, so the locks are real. */
static inline void omp_init_nest_lock(omp_nest_lock_t *lock)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(lock, &kind);
    pthread_mutexattr_destroy(&kind);
}

#define omp_init_lock omp_init_nest_lock
#define omp_set_lock pthread_mutex_lock
#define omp_set_nest_lock pthread_mutex_lock
#define omp_unset_lock pthread_mutex_unlock
#define omp_unset_nest_lock pthread_mutex_unlock
#define omp_destroy_lock pthread_mutex_destroy
#define omp_destroy_nest_lock pthread_mutex_destroy

#endif
