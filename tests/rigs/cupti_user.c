/* Loads the injection library as the CUDA driver does, then acts out its arguments:
 * a number launches a kernel of that many microseconds; see main for the words. */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void launch(const char *name, uint64_t time);
void upload(uint64_t bytes, uint64_t time);

/* The tracer's own thread does that, whenever it gets its turn. */
static void wait_until_recorded(void)
{
    const char *both = "test $(cat \"$CUBUILD_TRACE_FOLDER\"/* | grep -c '^kernel.*blur') -ge 2";
    for (int tries = 0; tries < 1000 && system(both); tries++) usleep(50000);
    fputs("recorded\n", stderr);
}

int main(int count, char **words)
{
    void *tracer = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
    ((int (*)(void))dlsym(tracer, "InitializeInjection"))();
    for (int at = 1; at < count; at++) {
        const char *word = words[at];
        if (!strcmp(word, "upload")) upload(4000000, 1000000);
        else if (!strcmp(word, "other")) launch("other", 1000000);
        else if (!strcmp(word, "wait")) wait_until_recorded();
        else if (!strcmp(word, "hang")) pause();
        else if (!strcmp(word, "crash")) raise(SIGKILL);
        else if (!strcmp(word, "fork")) fork() ? (void)wait(NULL) : exit(0);
        else launch("_Z4blurPfi", 1000 * (uint64_t)atoi(word));
    }
    printf("acted");
}
