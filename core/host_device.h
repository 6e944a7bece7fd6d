#pragma once

// Marks arithmetic that GPU kernels share with the host, so that both have one definition of it.
#ifdef __CUDACC__
#define INGOT_HOST_DEVICE __host__ __device__
#else
#define INGOT_HOST_DEVICE
#endif
