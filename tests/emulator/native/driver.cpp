// Stands in for libcuda.so.1, as far as finding a GPU goes. Tests set the variables.
extern "C" {

int emulated_gpu_count = 2;
int emulated_cuda_version = 13000;
int emulated_start_status = 0;
int emulated_first_capability = 90;
int emulated_queries = 0;

int cuInit(unsigned) {
  constexpr int NO_DEVICE = 100;
  ++emulated_queries;
  return emulated_gpu_count ? emulated_start_status : NO_DEVICE;
}

int cuDriverGetVersion(int* version) {
  ++emulated_queries;
  *version = emulated_cuda_version;
  return 0;
}

int cuDeviceGetCount(int* count) {
  ++emulated_queries;
  *count = emulated_gpu_count;
  return 0;
}

int cuDeviceGet(int* device, int index) {
  ++emulated_queries;
  *device = index;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int MAJOR = 75, MINOR = 76, INVALID_VALUE = 1;
  ++emulated_queries;
  const int capability = device ? 75 : emulated_first_capability;
  *value = attribute == MAJOR ? capability / 10 : capability % 10;
  return attribute == MAJOR || attribute == MINOR ? 0 : INVALID_VALUE;
}

}  // extern "C"
