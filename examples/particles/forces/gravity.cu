#include "forces.cuh"

__constant__ float central_strength;

cudaError_t set_gravity(float strength) {
    return cudaMemcpyToSymbol(central_strength, &strength, sizeof strength);
}

__device__ float2 gravity_at(float2 position) {
    const float distance = hypotf(position.x, position.y);
    const float scale = -central_strength / (distance * distance * distance);
    return make_float2(scale * position.x, scale * position.y);
}
