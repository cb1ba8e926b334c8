/*
 * The launcher is PID 1 of a cell. It gives up its privileges, admits the sidecar, and runs what
 * the sidecar asks for. It holds no credential, and when it exits, every process of the cell dies.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/cgroup.h"
#include "launcher/channel.h"
#include "launcher/children.h"
#include "launcher/folders.h"
#include "launcher/install.h"
#include "launcher/listener.h"
#include "launcher/options.h"
#include "launcher/privileges.h"
#include "launcher/requests.h"
#include "launcher/spawn.h"
#include "launcher/watcher/watcher.h"
#include "shared/cell/loop.h"
#include "shared/util/log.h"
#include "shared/util/self.h"

static RESULT run_cell(void)
{
    /* Anywhere else, ending the cell would kill all of this user's processes. */
    if (getpid() != 1)
        return fail(ERR_DENIED, "the launcher must be PID 1 of a PID namespace");
    self_keep_spare_memory();
    umask(S_IWGRP | S_IWOTH);
    TRY(self_fill_standard_descriptors());
    if (options.copied_folder[0] != '\0')
        TRY(folders_check_copy(options.copied_folder));
    TRY(children_setup());
    spawn_setup();
    cgroup_setup();
    TRY(privileges_drop());
    requests_setup();
    channel_prepare(&requests_events);
    TRY(listener_start());

    result ending = loop_run(channel_flush);
    kill(-1, SIGKILL);
    if (ending.code != ERR_UNAVAILABLE) /* which marks an ordinary end */
        return ending;
    LOG(LOG_INFO, "cell_ended", log_text("reason", ending.what));
    return OK;
}

static int exit_status(result outcome)
{
    if (failed(outcome))
        LOG(LOG_ERROR, "launcher_failed", log_error(outcome));
    return failed(outcome) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    json_setup();
    if (argc == 2 && text_equal(argv[1], "--version"))
        return puts("ampoule-launcher " AMPOULE_VERSION) < 0;
    if (argc > 1 && text_equal(argv[1], "--watch"))
        return watcher_main(argc, argv);
    if (argc == 3 && text_equal(argv[1], "--install"))
        return exit_status(install_self(argv[2]));
    if (argc > 4 && text_equal(argv[1], "--copy-folders"))
        return exit_status(folders_copy(argv[2], argv[3], &argv[4]));
    return options_parse(argc, argv) ? exit_status(run_cell()) : EXIT_FAILURE;
}
