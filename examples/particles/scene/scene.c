#include "scene.h"

#include <stdio.h>
#include <string.h>

int scene_read(const char* path, Particle* particles, int capacity) {
    FILE* file = fopen(path, "r");
    if (!file) {
        perror(path);
        return -1;
    }
    char line[256];
    int count = 0;
    for (int number = 1; fgets(line, sizeof line, file); ++number) {
        if (line[0] == '#' || line[strspn(line, " \t\r\n")] == '\0') continue;
        Particle* p = &particles[count];
        if (count == capacity || sscanf(line, "%f %f %f %f", &p->x, &p->y, &p->vx, &p->vy) != 4) {
            fprintf(stderr, "%s:%d: expected up to %d lines of x y vx vy\n", path, number, capacity);
            count = -1;
            break;
        }
        ++count;
    }
    fclose(file);
    return count;
}
