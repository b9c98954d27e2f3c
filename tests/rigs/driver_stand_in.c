/* A libcuda.so.1 that answers doctor's questions as the macros say, and runs no kernel. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const int sms[] = {SMS}; /* in the order of the bus, where the last is the fastest */
static const int total = sizeof sms / sizeof *sms;

int cuDriverGetVersion(int *version) { return *version = VERSION, 0; }

int cuInit(unsigned flags) {
    fputs(COMPLAINT, stderr);
    return INIT;
}

/* CUDA_VISIBLE_DEVICES may hold one number. */
int cuDeviceGetCount(int *count) { return *count = getenv("CUDA_VISIBLE_DEVICES") ? 1 : total, 0; }

int cuDeviceGet(int *device, int id) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *order = getenv("CUDA_DEVICE_ORDER");
    if (visible) id = atoi(visible);
    return *device = order && !strcmp(order, "PCI_BUS_ID") ? id : total - 1 - id, 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 8ul << 30, 0; }
int cuDeviceGetName(char *name, int size, int device) { return strcpy(name, "<b>Stand-in"), 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const int values[100] = {[33] = device, [75] = sms[device] / 10, [76] = sms[device] % 10};
    return *value = values[attribute], 0;
}

int cuGetErrorName(int status, const char **name) {
    return *name = status == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : "CUDA_ERROR_UNKNOWN", 0;
}
