"""Tells the control plane that a lease's holder is still there."""

import contextlib
import threading

import httpx

from ampoule._http import Holder

BEATS_PER_PERIOD = 5


def keep_alive(holder: Holder) -> threading.Event:
    """Until the event is set. It has a thread, so a blocked event loop does not cost the cell."""
    released = threading.Event()
    threading.Thread(target=_beat, args=(holder, released), name="ampoule", daemon=True).start()
    return released


def _beat(holder: Holder, released: threading.Event) -> None:
    settings = holder.api.settings
    interval = settings.keepalive_seconds / BEATS_PER_PERIOD
    call = holder.call("POST", "/keepalive")

    with httpx.HTTPTransport(**settings.transport_options()) as transport:
        while not released.wait(interval):
            # The next beat is the retry. Whoever uses the lease hears of its end, and reports it.
            with contextlib.suppress(httpx.TransportError):
                response = transport.handle_request(call.request(settings, silence=2 * interval))
                response.read()
                if response.status_code == httpx.codes.CONFLICT:
                    return
