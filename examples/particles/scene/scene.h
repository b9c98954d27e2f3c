#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    float x, y, vx, vy;
} Particle;

/* Reads lines of "x y vx vy"; # starts a comment line.
   Returns how many particles were read, or -1 after printing what is wrong. */
int scene_read(const char* path, Particle* particles, int capacity);

#ifdef __cplusplus
}
#endif
