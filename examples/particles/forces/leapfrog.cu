#include "forces.cuh"

__device__ static void add_scaled(float2& value, float2 rate, float dt) {
    value.x += rate.x * dt;
    value.y += rate.y * dt;
}

__device__ void leapfrog(float2& position, float2& velocity, float dt) {
    add_scaled(position, velocity, dt / 2);
    add_scaled(velocity, gravity_at(position), dt);
    add_scaled(position, velocity, dt / 2);
}
