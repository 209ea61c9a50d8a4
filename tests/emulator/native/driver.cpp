// Stands in for libcuda.so.1, as far as finding a GPU goes. Tests set the variables.

extern "C" {

int emulated_gpu_count = 2;
int emulated_cuda_version = 13000;
int emulated_start_status = 0;

int cuInit(unsigned) {
  constexpr int NO_DEVICE = 100;
  return emulated_gpu_count ? emulated_start_status : NO_DEVICE;
}

int cuDriverGetVersion(int* version) {
  *version = emulated_cuda_version;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = emulated_gpu_count;
  return 0;
}

}  // extern "C"
