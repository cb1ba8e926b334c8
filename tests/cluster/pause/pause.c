/* The process that holds a pod's namespaces, since the test cluster can pull no image. */
#include <signal.h>
#include <unistd.h>

static void quit(int number)
{
    (void)number;
    _exit(0);
}

int main(void)
{
    if (signal(SIGTERM, quit) == SIG_ERR)
        return 1;
    for (;;)
        pause();
}
