"""The guard's decisions, as pure functions. No address here is ever looked up or contacted."""

import base64
import html
import json
from ipaddress import IPv4Address, IPv6Address, ip_address
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import Redactor, SkillsConfig, SkillValidationError, address_in, parse_host
from skillyard.sandbox.gateway.addresses import HostGrants, is_public
from skillyard.skills.hiding import HIDDEN
from skillyard.toolkit.web.addresses import parse_url
from skillyard.toolkit.web.pacing import Pacer, retry_after

seeded = settings(derandomize=True, deadline=None, max_examples=100)
CLOSED = """
127.0.0.1 127.1 127.0.0.1. 2130706433 0x7f000001 0177.0.0.1 0x7f.1 0 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1
169.254.169.254 100.100.100.200 192.0.0.192 168.63.129.16 198.18.0.1 224.0.0.1 255.255.255.255
\uff11\uff12\uff17\u3002\uff10\u3002\uff10\u3002\uff11 [::1] [::] [0:0:0:0:0:0:0:1] [::ffff:127.0.0.1]
[::ffff:a9fe:a9fe] [::127.0.0.1] [::ffff:0:10.0.0.1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] [2002:7f00:1::]
[2001:0:4136:e378:8000:63bf:80ff:fffe] [2600::5efe:10.0.0.1] [fe80::1] [fec0::1] [fd00:ec2::254] [ff02::1]
"""


def allows(url, *rules):
    url = parse_url(url)
    grants = HostGrants("pack", public=True, trusted=tuple(map(parse_host, rules)))
    return grants.allows(url.raw_host, url.port, address_in(url.raw_host) or ip_address("10.0.0.9"))


@pytest.mark.parametrize("host", CLOSED.split())
def test_a_closed_address_is_refused_in_every_spelling(host):
    assert address_in(parse_url(f"http://{host}/").raw_host) is not None
    assert not allows(f"http://{host}/")


@pytest.mark.parametrize("host", ["8.8.8.8", "172.32.0.1", "[2606:4700::1111]", "[64:ff9b::8.8.8.8]"])
def test_a_public_address_is_allowed(host):
    assert allows(f"http://{host}/")


@seeded
@given(
    st.sampled_from(["10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16"]).flatmap(
        lambda n: st.ip_addresses(network=n)
    )
)
def test_no_embedding_or_number_form_opens_a_closed_address(address):
    for prefix in ("::", "::ffff:", "64:ff9b::", "2a00::200:5efe:"):
        assert not is_public(IPv6Address(f"{prefix}{address}"))
    for host in (int(address), hex(int(address)), ".".join(f"0{part:o}" for part in address.packed)):
        assert IPv4Address(parse_url(f"http://{host}").raw_host) == address


@pytest.mark.parametrize(
    ("url", "rule", "expected"),
    [
        ("http://wiki.corp/", "Wiki.Corp", True),
        ("http://wiki.corp.:81/", "wiki.corp:81", True),
        ("http://wiki.corp:82/", "wiki.corp:81", False),
        ("http://other.wiki.corp/", "wiki.corp", False),
        ("http://wiki.corp/", "10.0.0.0/24", True),
        ("http://10.0.1.1/", "10.0.0.0/24", False),
        ("http://[::1]:81/", "[::1]:81", True),
        ("http://[::1]/", "::1", True),
        ("http://127.0.0.2/", "127.0.0.1", False),
    ],
)
def test_a_rule_allows_only_what_it_names(url, rule, expected):
    assert allows(url, rule) is expected


@pytest.mark.parametrize(
    ("rules", "host", "address", "expected"),
    [
        ("api.example.com", "api.example.com", "8.8.8.8", True),
        ("api.example.com", "www.example.com", "8.8.8.8", False),
        ("api.example.com", "8.8.8.8", "8.8.8.8", False),
        ("api.example.com:443", "api.example.com", "8.8.8.8", False),
        ("api.example.com", "api.example.com", "169.254.169.254", False),
        ("api.example.com 10.0.0.0/8", "api.example.com", "10.0.0.9", True),
        ("*.example.com", "a.b.example.com", "8.8.8.8", True),
        ("*.example.com", "example.com", "8.8.8.8", False),
        ("*.example.com", "badexample.com", "8.8.8.8", False),
        ("*.example.com", "a.example.com", "127.0.0.1", False),
        ("wiki.corp", "wiki.corp", "10.0.0.9", True),
        ("db", "db", "172.17.0.2", True),
        ("B\u00fccher.example", "xn--bcher-kva.example", "8.8.8.8", True),
    ],
)
def test_a_granted_name_leads_to_a_private_address_only_if_that_was_granted(rules, host, address, expected):
    grants = HostGrants("pack", hosts=tuple(map(parse_host, rules.split())))
    assert grants.allows(host, 80, ip_address(address)) is expected


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc/hosts",
        "ftp://a.test",
        "data:,x",
        "",
        "http://",
        "http://a:99999",
        "http://u:p@a.test",
        "http://a..test",
        "http://[fe80::1%25eth0]/",
    ],
)
def test_only_a_plain_http_url_is_taken(url):
    with pytest.raises(SkillValidationError):
        parse_url(url)


@seeded
@given(st.text("ht:/.@[]%0x1a \\#?é\n", max_size=20), st.sampled_from(["", "http://"]))
def test_any_text_is_a_url_or_a_clear_refusal(text, start):
    try:
        url = parse_url(start + text)
    except SkillValidationError:
        return
    assert url.scheme in ("http", "https")
    assert parse_url(str(url)).raw_host == url.raw_host


@pytest.mark.parametrize("rule", ["http://localhost", "*", "a/b", ""])
def test_a_rule_that_is_no_host_is_refused_at_once(rule):
    with pytest.raises(ValueError, match="is not a host"):
        SkillsConfig(allow_hosts=[rule])


def test_only_hosts_that_the_operator_allowed_have_no_rate_limit_by_default():
    def seconds(url, **rates):
        return Pacer(SimpleNamespace(settings={"rate_limits": rates}), ["own"]).limit_for(parse_url(url))[1]

    assert (seconds("public.test"), seconds("own")) == (0.2, 0)
    assert (seconds("own", **{"*": 2}), seconds("own", **{"*": 2, "own": 4})) == (0.5, 0.25)


def test_retry_after_is_seconds_or_a_date():
    assert [retry_after(text) for text in ("7", "Wed, 21 Oct 2015 07:28:00 GMT", "soon")] == [7, 0, None]
    assert retry_after("Fri, 31 Dec 2100 23:59:59 GMT") > 1e8


@seeded
@given(st.text(st.sampled_from("aZ9+/=&\"'< é-_\\"), min_size=1, max_size=12), st.text("xyz", max_size=3))
def test_a_secret_is_hidden_however_it_is_escaped(tail, before):
    hide = Redactor()
    hide.add(secret := f"s3cr{tail}3t-key")
    for write in (str, quote, quote_plus, html.escape, json.dumps, lambda text: quote(quote(text))):
        assert hide(write(secret)).strip('"') == HIDDEN
    assert HIDDEN in hide(base64.b64encode(f"{before}{secret}!".encode()).decode())
