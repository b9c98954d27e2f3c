// Flies particles along circular orbits on the GPU, and compares them with the exact solution.
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "forces.cuh"
#include "scene.h"

#ifndef STEPS
#define STEPS 500
#endif

constexpr int capacity = 256;
constexpr float strength = 4.0f;
constexpr float duration = 2.0f;
constexpr float tolerance = 1e-3f;

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
        std::exit(EXIT_FAILURE);
    }
}

__global__ void fly(Particle* particles) {
    Particle& particle = particles[threadIdx.x];
    float2 position = make_float2(particle.x, particle.y);
    float2 velocity = make_float2(particle.vx, particle.vy);
    for (int step = 0; step < STEPS; ++step) leapfrog(position, velocity, duration / STEPS);
    particle = Particle{position.x, position.y, velocity.x, velocity.y};
}

// A circular orbit only turns the starting point about the origin.
static double distance_from_exact(const Particle& start, const Particle& end) {
    const double radius_squared = start.x * start.x + start.y * start.y;
    const double angle = duration * (start.x * start.vy - start.y * start.vx) / radius_squared;
    return std::hypot(end.x - (start.x * std::cos(angle) - start.y * std::sin(angle)),
                      end.y - (start.x * std::sin(angle) + start.y * std::cos(angle)));
}

int main(int argc, char** argv) {
    const char* path = argc > 1 ? argv[1] : "data/orbits.txt";
    Particle start[capacity], end[capacity];
    const int count = scene_read(path, start, capacity);
    if (count == 0) std::fprintf(stderr, "%s holds no particles\n", path);
    if (count <= 0) return 2;

    const size_t bytes = count * sizeof(Particle);
    Particle* particles;
    check(cudaMalloc(&particles, bytes));
    check(cudaMemcpy(particles, start, bytes, cudaMemcpyHostToDevice));
    check(set_gravity(strength));
    fly<<<1, count>>>(particles);
    check(cudaGetLastError());
    check(cudaMemcpy(end, particles, bytes, cudaMemcpyDeviceToHost));
    check(cudaFree(particles));

    int on_course = 0;
    for (int i = 0; i < count; ++i) on_course += distance_from_exact(start[i], end[i]) < tolerance;
    std::printf("%s: %d of %d particles are on course after %d steps\n",
                on_course == count ? "PASS" : "FAIL", on_course, count, STEPS);
    return on_course == count ? EXIT_SUCCESS : EXIT_FAILURE;
}
