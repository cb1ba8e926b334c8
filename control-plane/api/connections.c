/*
 * Closes connections that are idle or slow to send. libmicrohttpd's own timeout measures silence,
 * which a trickle outlasts, and would also cut off a caller who is only waiting for us.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "control-plane/api/http.h"

/* From a connection's start, or its last answer, to the end of its next request's JSON. */
#define INPUT_TIME SECONDS(60)

#define KEEPALIVE_IDLE_SECONDS 60

int connection_fd(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void cut_off(void *connection)
{
    shutdown(connection_fd(connection), SHUT_RDWR);
}

void connection_notify(void *context, struct MHD_Connection *connection, void **state,
                       enum MHD_ConnectionNotificationCode code)
{
    struct api *api = context;
    struct alarm *alarm = *state;

    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        /* So that a caller whose machine has vanished counts as gone. */
        int fd = connection_fd(connection);
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
        setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_SECONDS}, sizeof(int));

        alarm = alarm_new(api->context.base, cut_off, connection);
        alarm_set(alarm, INPUT_TIME);
    } else {
        alarm_drop(&alarm);
    }
    *state = alarm;
}

void connection_expect_input(struct MHD_Connection *connection, bool is_expected)
{
    struct alarm *alarm =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;

    if (alarm == NULL)
        return;
    if (is_expected)
        alarm_set(alarm, INPUT_TIME);
    else
        alarm_cancel(alarm);
}
