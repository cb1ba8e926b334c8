"""What the manifests say. The test cluster enforces no NetworkPolicy, so these are only read."""

import re
from ipaddress import ip_address, ip_network

from support.basics import ROOT


def test_a_cell_with_a_network_is_allowed_only_public_addresses():
    text = (ROOT / "manifests/base/network-policies.yaml").read_text()
    allowed, *excepted = map(ip_network, re.findall(r"[\d.]{7,}/\d+", text))

    def is_allowed(address):
        return address in allowed and not any(address in each for each in excepted)

    private = ["10.0.0.1", "100.64.0.1", "172.31.0.1", "192.168.0.1", "198.19.0.1", "240.0.0.1"]
    cloud_hosts = ["169.254.169.254", "168.63.129.16", "100.100.100.200", "192.0.0.192"]
    assert not [each for each in private + cloud_hosts if is_allowed(ip_address(each))]
    assert is_allowed(ip_address("203.0.113.1"))
