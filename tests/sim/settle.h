#pragma once

/* Ends a life: faults stop, and every pool must converge, serve a claim, and drain to nothing. */
void settle(void);
