// Stands in for libcuda.so.1, as far as finding a GPU goes. $EMULATED_GPU is its compute capability, or 0 for none.
#include <stdio.h>
#include <stdlib.h>

static int capability(void) { return atoi(getenv("EMULATED_GPU")); }

int cuInit(unsigned flags) { return capability() ? 0 : 100; }

int cuDeviceGet(int* device, int ordinal) {
  *device = 7;
  return ordinal == 0 ? 0 : 101;
}

int cuDeviceGetName(char* name, int size, int device) {
  snprintf(name, size, "Emulated GPU");
  return device == 7 ? 0 : 101;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? capability() / 10 : capability() % 10;
  return device == 7 && (attribute == 75 || attribute == 76) ? 0 : 1;
}
