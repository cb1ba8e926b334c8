/*
 * The sidecar holds a cell's credentials, so that nothing beside the evaluation code has to. It
 * confines itself, connects to the launcher and then to the control plane, and passes sanitized
 * requests from one to the other until the cell ends.
 */
#include <stdio.h>

#include "shared/cell/loop.h"
#include "shared/util/self.h"
#include "sidecar/authority.h"
#include "sidecar/canary.h"
#include "sidecar/channel.h"
#include "sidecar/confine.h"
#include "sidecar/end.h"
#include "sidecar/link.h"
#include "sidecar/options.h"
#include "sidecar/requests.h"
#include "sidecar/stall.h"
#include "sidecar/tls.h"

static void flush(void)
{
    stall_update();
    /* Losing the link cancels requests on the channel, so the channel is flushed second. */
    channel_flush(link_flush());
}

static RESULT run(void)
{
    TRY(end_prepare());
    TRY(self_hide_memory());
    self_keep_spare_memory();
    TRY(tls_prepare(options.link_ca, options.own_dir));
    TRY(canary_prepare());
    TRY(confine_system_calls());

    authority_prepare(options.cell_id, SECONDS(options.start_timeout));
    link_prepare(&requests_events);
    channel_dial();
    return loop_run(flush);
}

int main(int argc, char **argv)
{
    json_setup();
    if (argc == 2 && text_equal(argv[1], "--version"))
        return puts("ampoule-sidecar " AMPOULE_VERSION) < 0;
    if (!options_parse(argc, argv))
        return 2;
    end_cell(END_SIDECAR_FAILED, result_text(run()));
}
