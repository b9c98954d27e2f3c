// These functions are compiled apart from the kernels that call them, which is what needs rdc.
#pragma once

#include <cuda_runtime.h>

// Sets GM, the strength of the body at the origin.
cudaError_t set_gravity(float strength);

__device__ float2 gravity_at(float2 position);

// Advances one particle by one leapfrog step.
__device__ void leapfrog(float2& position, float2& velocity, float dt);
