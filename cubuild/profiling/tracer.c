/* Records the kernels and copies of the process that the CUDA driver loads it into, through
 * CUDA_INJECTION64_PATH. Each process writes one file of tab-separated lines, which trace.py reads.
 *
 * CUPTI is opened here and not linked: the driver ignores a library that fails to load, and the
 * cause would be lost. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>

#define BUFFER_BYTES (1 << 20)
#define FLUSH_MICROSECONDS 100000 /* about what a crash can cost */

/* Later versions of these records only add fields, or change those that are not read here. */
typedef CUpti_ActivityKernel4 Kernel;
typedef CUpti_ActivityMemcpy Copy;
typedef CUpti_ActivityMemset Fill;

#define EACH_FUNCTION(X) \
    X(cuptiActivityEnable) X(cuptiActivityFlushAll) X(cuptiActivityGetNextRecord) \
    X(cuptiActivityGetNumDroppedRecords) X(cuptiActivityRegisterCallbacks) \
    X(cuptiEnableCallback) X(cuptiGetResultString) X(cuptiSubscribe)
#define DECLARE(name) __typeof__(name) *name;
static struct { EACH_FUNCTION(DECLARE) } api;

static int trace = -1;
static pid_t owner;
static int write_failed, finished;
static uint64_t launches, launches_written;
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER, flushing = PTHREAD_MUTEX_INITIALIZER;

/* Nothing is written after a failure, so the file then lacks its `end` line. */
static void put(const char *text, size_t size)
{
    pthread_mutex_lock(&writing);
    while (size && !write_failed) {
        ssize_t done = write(trace, text, size);
        if (done > 0) {
            text += done;
            size -= (size_t)done;
        } else if (done == 0 || errno != EINTR) {
            write_failed = 1;
        }
    }
    pthread_mutex_unlock(&writing);
}

static void put_text(const char *tag, const char *first, const char *second)
{
    char line[1024];
    snprintf(line, sizeof line - 1, "%s\t%s\t%s", tag, first, second);
    for (char *at = line; (at = strchr(at, '\n'));) *at = ' ';
    strcat(line, "\n");
    put(line, strlen(line));
}

static void put_number(const char *tag, uint64_t number)
{
    char line[64];
    put(line, (size_t)snprintf(line, sizeof line, "%s\t%" PRIu64 "\n", tag, number));
}

static int succeeded(CUptiResult result, const char *function)
{
    const char *name = "an unknown error";
    if (result == CUPTI_SUCCESS) return 1;
    api.cuptiGetResultString(result, &name);
    put_text("error", function, name);
    return 0;
}
#define CALL(function, ...) succeeded(api.function(__VA_ARGS__), #function)

#define SPAN "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu32 "\t%" PRIu32
#define SPAN_OF(record) (record)->start, (record)->end, (record)->deviceId, (record)->streamId

static void print_record(FILE *out, const CUpti_Activity *record)
{
    const Kernel *kernel = (const Kernel *)record;
    const Copy *copy = (const Copy *)record;
    const Fill *fill = (const Fill *)record;
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        fprintf(out, "kernel" SPAN "\t%d,%d,%d\t%d,%d,%d\t%s\n", SPAN_OF(kernel),
                kernel->gridX, kernel->gridY, kernel->gridZ,
                kernel->blockX, kernel->blockY, kernel->blockZ,
                kernel->name ? kernel->name : "unnamed");
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
    case CUPTI_ACTIVITY_KIND_MEMCPY2: /* between GPUs; its record starts alike */
        fprintf(out, "copy" SPAN "\t%" PRIu64 "\t%d\n", SPAN_OF(copy), copy->bytes, copy->copyKind);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        fprintf(out, "copy" SPAN "\t%" PRIu64 "\tfill\n", SPAN_OF(fill), fill->bytes);
        break;
    default:
        break;
    }
}

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(BUFFER_BYTES); /* with none, CUPTI counts the records as dropped */
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void put_dropped(CUcontext context, uint32_t stream)
{
    size_t dropped = 0;
    api.cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
    if (dropped) put_number("dropped", dropped);
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t used)
{
    char *text = NULL;
    size_t length = 0;
    CUpti_Activity *record = NULL;
    FILE *out = open_memstream(&text, &length);
    (void)size;
    while (out && used && api.cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS)
        print_record(out, record);
    if (out && !(ferror(out) | fclose(out)))
        put(text, length);
    else
        put_text("error", "open_memstream", "out of memory");
    free(text);
    free(buffer);
    put_dropped(context, stream);
}

/* Launches that leave no record reveal a system that withholds them without an error. */
static void CUPTIAPI count_launch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                  const void *data)
{
    const CUpti_CallbackData *call = data;
    (void)unused, (void)id;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && call->callbackSite == CUPTI_API_EXIT &&
        *(const CUresult *)call->functionReturnValue == CUDA_SUCCESS)
        __atomic_fetch_add(&launches, 1, __ATOMIC_RELAXED);
}

static int flush(int last)
{
    pthread_mutex_lock(&flushing);
    int open = !finished;
    if (open) {
        uint64_t count = __atomic_load_n(&launches, __ATOMIC_RELAXED);
        if (count != launches_written) put_number("launches", launches_written = count);
        /* Forced, it also yields the work that is still running, with no end time. */
        open = CALL(cuptiActivityFlushAll, last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
        if (last) put_dropped(NULL, 0);
        if (last && open) put_number("end", 0);
    }
    finished |= last;
    pthread_mutex_unlock(&flushing);
    return open;
}

static void *flush_often(void *unused)
{
    do usleep(FLUSH_MICROSECONDS); while (flush(0));
    return unused;
}

static void finish(void)
{
    if (getpid() == owner) flush(1); /* a forked child inherits this handler, but no CUDA */
}

static int open_trace(void)
{
    char *path;
    const char *folder = getenv("CUBUILD_TRACE_FOLDER");
    if (!folder || asprintf(&path, "%s/XXXXXX", folder) < 0) return 0;
    trace = mkostemp(path, O_CLOEXEC);
    if (trace < 0) fprintf(stderr, "cubuild: cannot trace into %s: %s\n", folder, strerror(errno));
    free(path);
    if (trace < 0) return 0;
    fchmod(trace, 0644); /* under sudo, the folder's owner must still read it */
    put_number("process", (uint64_t)(owner = getpid()));
    return 1;
}

static int open_cupti(void)
{
    const char *path = getenv("CUBUILD_TRACE_CUPTI");
    if (!path) path = "libcupti.so";
    /* A second copy would compete with one that the program has loaded. */
    void *library = dlopen(basename(path), RTLD_NOW | RTLD_NOLOAD);
    if (!library) library = dlopen(path, RTLD_NOW);
#define FIND(name) && (api.name = (__typeof__(api.name))dlsym(library, #name))
    if (library EACH_FUNCTION(FIND)) return 1;
    const char *cause = dlerror();
    put_text("error", "dlopen", cause ? cause : path);
    return 0;
}

static int start_tracing(void)
{
    CUpti_SubscriberHandle subscriber;
    if (!CALL(cuptiSubscribe, &subscriber, count_launch, NULL)) return 0;
    api.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                            CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    api.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                            CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz);
    return CALL(cuptiActivityRegisterCallbacks, give_buffer, take_buffer) &&
           CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) &&
           CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_MEMCPY) &&
           CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_MEMCPY2) &&
           CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_MEMSET);
}

static void start_flushing(void)
{
    pthread_t thread;
    sigset_t all, before;
    atexit(finish);
    /* The program's signals must not be delivered to this thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, flush_often, NULL) == 0) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int InitializeInjection(void)
{
    if (trace < 0 && open_trace() && open_cupti() && start_tracing()) {
        put_number("ready", 0);
        start_flushing();
    }
    return 1; /* the program runs either way */
}
