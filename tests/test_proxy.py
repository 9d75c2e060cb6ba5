import pytest
from yarl import URL

from discovery_controller.proxy import proxy_for


@pytest.mark.parametrize(
    ("url", "no_proxy", "proxied"),
    [
        ("https://api.example", "", True),
        ("http://api.example", "", False),
        ("https://localhost", "", False),
        ("https://127.0.0.2", "", False),
        ("https://api.example", "*", False),
        ("https://api.example", "other, EXAMPLE", False),
        ("https://api.example", "ample", True),
        ("https://api.example", ".example", False),
        ("https://api.example", "*.example", False),
        ("https://example", ".example", True),
        ("https://api.example", "api.example:443", False),
        ("https://api.example", "api.example:8443", True),
        ("https://192.0.2.7", "192.0.2.0/24", False),
        ("https://192.0.2.7", "198.51.100.0/24,bad/cidr", True),
        ("https://[2001:db8::1]", "2001:db8::1", False),
        ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
    ],
)
def test_the_environment_decides_what_is_proxied(url, no_proxy, proxied):
    chosen = proxy_for(URL(url), {"https_proxy": "proxy.example:3128", "NO_PROXY": no_proxy})
    assert chosen == (URL("http://proxy.example:3128") if proxied else None)
