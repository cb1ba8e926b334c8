"""What a control plane has recorded of its cells, as its operator and its log show it."""

from collections import Counter
from datetime import datetime

from support.basics import wait_for


def cells(server, **filters):
    """Oldest first."""
    found, page = [], {"limit": 1000}
    while page.get("before", 1):
        query = "&".join(f"{name}={value}" for name, value in (filters | page).items())
        answer = server.operator.get(f"/v1/operator/cells?{query}").expect(200)
        found += answer["cells"]
        page["before"] = answer["next_before"]
    return found[::-1]


def cell_ids(server, **filters):
    return [each["cell_id"] for each in cells(server, **filters)]


def ready_ids(server, count):
    """Waits until the default pool has that many ready cells."""

    def ready():
        found = cell_ids(server, pool="default", phase="ready")
        return len(found) == count and found

    return wait_for(ready, f"{count} ready cells")


def cell(server, cell_id):
    return server.operator.get(f"/v1/operator/cells/{cell_id}").expect(200)["cell"]


def wait_for_cell(server, cell_id, **wanted):
    def reached():
        record = cell(server, cell_id)
        return wanted.items() <= record.items() and record

    return wait_for(reached, f"cell {cell_id} to have {wanted}")


def peaks(server):
    """The most cells ever in each phase, and holding a slot ("held"), by every logged change."""
    holding, most = {}, Counter()
    for change in server.events("cell_changed"):
        holding[change["cell_id"]] = change["phase"]
        if change.get("evidence") or change.get("write_off"):
            del holding[change["cell_id"]]
        most |= Counter(holding.values()) + Counter(held=len(holding))
    return most


def seconds(timestamp):
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()
