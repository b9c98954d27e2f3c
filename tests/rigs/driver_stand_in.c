/* A libcuda.so.1 that answers doctor's questions as the macros say, and runs no kernel. */
#include <stdio.h>
#include <string.h>

static const int sms[] = {SMS};

int cuDriverGetVersion(int *version) { return *version = VERSION, 0; }

int cuInit(unsigned flags) {
    fputs(COMPLAINT, stderr);
    return INIT;
}

int cuDeviceGetCount(int *count) { return *count = sizeof sms / sizeof *sms, 0; }
int cuDeviceGet(int *device, int id) { return *device = id, 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 8ul << 30, 0; }
int cuDeviceGetName(char *name, int size, int device) { return strcpy(name, "<b>Stand-in"), 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return *value = attribute == 75 ? sms[device] / 10 : sms[device] % 10, 0;
}

int cuGetErrorName(int status, const char **name) {
    return *name = status == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : "CUDA_ERROR_UNKNOWN", 0;
}
