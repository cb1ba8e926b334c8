/* PID 1 of a cell: it gives up its privileges, admits the sidecar, and runs what that asks for. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/channel.h"
#include "launcher/children.h"
#include "launcher/install.h"
#include "launcher/listener.h"
#include "launcher/privileges.h"
#include "launcher/requests.h"
#include "launcher/spawn.h"
#include "shared/log.h"
#include "shared/loop.h"
#include "shared/self.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

/* LeakSanitizer stops the process with ptrace, which our own filter refuses. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}
#endif

static void on_connected(struct tls *tls, int fd)
{
    loop_stop_on(privileges_close_inherited());
    channel_start(tls, fd, &requests_events);
}

static RESULT run_cell(const struct options *options)
{
    /* Anywhere else, ending the cell would kill all of this user's processes. */
    if (getpid() != 1)
        return fail(ERR_DENIED, "the launcher must be PID 1 of a PID namespace");
    umask(S_IWGRP | S_IWOTH);
    TRY(self_fill_standard_descriptors());
    TRY(children_setup());
    spawn_setup(options);
    TRY(privileges_drop());
    requests_setup(options);
    TRY(listener_start(options, on_connected));

    /* ERR_UNAVAILABLE marks an ordinary end. */
    result ending = loop_run(channel_flush);
    kill(-1, SIGKILL);
    if (ending.code != ERR_UNAVAILABLE)
        return ending;
    LOG(LOG_INFO, "cell_ended", log_text("reason", ending.what));
    return OK;
}

static RESULT run(int argc, char **argv)
{
    static struct options options;

    TRY(options_parse(argc, argv, &options));
    if (options.version)
        return puts("ampoule-launcher " AMPOULE_VERSION) >= 0 ? OK : fail_system("cannot write");
    return options.install != NULL ? install_self(options.install) : run_cell(&options);
}

int main(int argc, char **argv)
{
    json_setup();

    result outcome = run(argc, argv);
    if (failed(outcome))
        LOG(LOG_ERROR, "launcher_failed", log_error(outcome));
    return failed(outcome) ? EXIT_FAILURE : EXIT_SUCCESS;
}
