#pragma once

/* Tells a service manager that waits for it, as systemd's Type=notify does, that we now serve. */
void notify_ready(void);
