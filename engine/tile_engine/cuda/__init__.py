"""The CUDA target: C++ compiled by NVRTC and launched through CuPy."""
