/* A libcupti for machines with no GPU. It delivers records in the newest layout that the real
 * headers have (NEWEST_KERNEL, NEWEST_COPY), and misbehaves as CUPTI_FAULT says. */
#include <cupti.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef union {
    NEWEST_KERNEL kernel;
    NEWEST_COPY copy;
} Record;

static Record pending[1000];
static size_t count;
static uint64_t now = 1000;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_CallbackFunc callback;

static int fault(const char *name) { return !strcmp(getenv("CUPTI_FAULT") ?: "", name); }

static void add(Record record)
{
    pthread_mutex_lock(&lock);
    pending[count++] = record;
    pthread_mutex_unlock(&lock);
}

void launch(const char *name, uint64_t time)
{
    CUresult result = CUDA_SUCCESS;
    CUpti_CallbackData data = {.callbackSite = CUPTI_API_EXIT, .functionReturnValue = &result};
    if (callback) callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, 0, &data);
    if (fault("silent")) return;
    add((Record){.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = name,
                            .start = now, .end = now + time, .streamId = 7, .gridX = 4,
                            .gridY = 2, .gridZ = 1, .blockX = 32, .blockY = 1, .blockZ = 1}});
    now += time;
}

void upload(uint64_t bytes, uint64_t time)
{
    add((Record){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .bytes = bytes, .streamId = 7,
                          .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                          .start = now, .end = now + time}});
    now += time;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    uint8_t *buffer;
    size_t size, most;
    pthread_mutex_lock(&lock);
    request(&buffer, &size, &most);
    memcpy(buffer, pending, count * sizeof(Record));
    complete(NULL, 0, buffer, size, count * sizeof(Record));
    count = 0;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(Record) : buffer;
    *record = (CUpti_Activity *)next;
    return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped)
{
    static int told;
    *dropped = fault("drops") && !told++ ? 5 : 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed)
{
    request = requested, complete = completed;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function, void *data)
{
    if (fault("dies")) raise(SIGKILL);
    callback = function;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    return fault("denies") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **name)
{
    *name = "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES";
    return CUPTI_SUCCESS;
}
