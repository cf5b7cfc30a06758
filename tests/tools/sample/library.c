#include <stddef.h>

typedef struct {
    int steps;
    double dt;
} Config;

typedef int (*Progress)(float done, void* user);

double run(const Config* config, size_t n, Progress progress) { return n * config->dt; }
const char* name(void) { return "sample"; }
void say(const char* format, ...) {}
