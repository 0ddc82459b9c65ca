"""What visitors and apps see, through the real oauth2-proxy, nginx and Valkey."""

import base64
import contextlib
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

import pytest

from lab.pki import Authority, Identity
from tests.support.gateway.installed import CENTRAL, CLIENT_SECRET, LOGIN, site_in
from tests.support.gateway.pods import Pod
from tests.support.gateway.web import COOKIE, PAGE, Connection
from tests.support.provider import TOKEN_PATH
from tests.support.running import eventually

pytestmark = pytest.mark.slow

EAST, WEST, OTHERS = "https://east.gw.test/", "https://west.gw.test/", "https://others.gw.test/"
REFRESH, IDLE = 4, 10
ODD_GROUP = 'a"; return 200; #$host {x} &allowed_groups=b %41 + é \\ {{ .Values }}'


@pytest.fixture(scope="module")
def site(lab, kube, modules, tmp_path_factory):
    with site_in(kube, modules, tmp_path_factory.mktemp("gateway"), "gateway-requests") as site:
        site.add_region(
            "east",
            site.route("east", "tenant-a", "staff"),
            site.route("east", "admins", path="/admin", headers=["Authorization"]),
            site.route("east", "tenant-a", path="/gone", service="gone"),
            site.route("others", "tenant-b"),
            site.route("odd", ODD_GROUP),
        )
        # With a kubeconfig of its own, a region reaches the central part by its public name.
        site.add_region("west", site.route("west", "tenant-a"), kubeconfig=str(lab.kubeconfig))
        site.apply(logout_url=site.provider.issuer + "/oauth2/end_session?id_token_hint={id_token}")
        yield site


def visitor(site, name, *groups, **claims):
    return site.browser().log_in(site.provider.user(name, groups, **claims), EAST)


@pytest.fixture
def alice(site):
    return visitor(site, "alice", "tenant-a")


@contextlib.contextmanager
def app_is_not_reached(site):
    before = len(site.app.requests)
    yield
    assert site.app.requests[before:] == []


def settle(browser):
    """Each replica finds the store again by itself."""
    eventually(lambda: all(browser.get(url).status == 200 for url in (EAST, WEST) * 4))


def store_key(browser):
    """The cookie holds a ticket: a version, the key and a secret."""
    ticket = base64.urlsafe_b64decode(browser.login["Cookie"].partition("=")[2].partition("|")[0]).decode()
    return base64.urlsafe_b64decode(ticket.split(".")[1] + "==").decode()


def test_one_login_serves_both_regions(site, alice):
    for url in (EAST, WEST):
        assert alice.get(url).status == 200
        seen = site.app.last.headers
        assert [seen[f"x-auth-request-{name}"] for name in ("user", "email", "groups")] == [
            "alice",
            "alice@example.com",
            "tenant-a",
        ]
        assert (seen["host"], seen["x-forwarded-proto"]) == (urlsplit(url).hostname, "https")


@pytest.mark.parametrize("headers", [{}, {"Cookie": f"{COOKIE}=garbage"}, {"X-Auth-Request-User": "alice"}])
def test_without_a_login_a_program_gets_401(site, headers):
    with app_is_not_reached(site):
        assert [site.browser().get(url, headers).status for url in (EAST, WEST)] == [401, 401]


def test_a_browser_is_sent_to_log_in_and_comes_back_to_the_same_address(site):
    url = f"{WEST}a%20b/c?x=1&y=%26+z&rd=/other"
    assert site.browser().log_in(site.provider.user("alice", ["tenant-a"]), url).returned_to == url


def test_the_login_uses_pkce_and_a_nonce_and_sets_a_guarded_cookie(site):
    browser = site.browser()
    authorize = browser.get(f"{LOGIN}/oauth2/start").headers["Location"]
    query = parse_qs(urlsplit(authorize).query)
    assert (query["code_challenge_method"], len(query["nonce"])) == (["S256"], 1)
    reply = browser.get(site.provider.approve(authorize, site.provider.user("alice", ["tenant-a"])))
    (cookie,) = [line for line in reply.cookies if line.startswith(f"{COOKIE}=")]
    assert {"HttpOnly", "Secure", "SameSite=Lax", "Domain=gw.test", "Max-Age=28800"} <= set(cookie.split("; "))


def test_two_tabs_can_log_in_at_once(site):
    browser, user = site.browser(), site.provider.user("alice", ["tenant-a"])
    callbacks = [browser.callback_for(user, url) for url in (EAST, WEST)]
    assert [browser.get(url).headers["Location"] for url in callbacks] == [EAST, WEST]


def test_a_login_returns_to_no_address_outside_the_domain(site):
    browser = site.browser().log_in(site.provider.user("alice"), f"{LOGIN}/oauth2/start?rd=https://elsewhere.test/")
    assert browser.returned_to == "/"


def test_a_new_login_is_not_stored_under_a_cookie_that_was_there(site, alice):
    planted, browser = alice.login["Cookie"], site.browser()
    start = browser.get(f"{LOGIN}/oauth2/start")
    callback = site.provider.approve(start.headers["Location"], site.provider.user("bob", ["tenant-a"]))
    assert browser.get(callback, {"Cookie": f"{planted}; {start.cookies[0].partition(';')[0]}"}).status == 302
    assert alice.get(EAST).status == 200
    assert site.app.last.headers["x-auth-request-user"] == "alice"


def test_only_listed_headers_reach_the_app(site, alice):
    names = """X-Auth-Request-User x-auth-request-groups X_Auth_Request_User X-Auth_Request-Email X-Forwarded-User
        X-Auth-Request-Preferred-Username X-Auth-Request-Access-Token X-Forwarded-For X-Forwarded-Host Forwarded
        X-Forwarded-Proto X-Real-Ip Impersonate-User Authorization X-Remote-User X-Anything"""
    assert alice.get(EAST, dict.fromkeys(names.split(), "forged") | {"Accept-Language": "de"}).status == 200
    assert "forged" not in str(site.app.last.headers)
    assert site.app.last.headers["accept-language"] == "de"


def test_a_user_without_groups_cannot_claim_one(site):
    with app_is_not_reached(site):
        assert visitor(site, "nobody").get(EAST, {"X-Auth-Request-Groups": "tenant-a"}).status == 403


@pytest.mark.parametrize(
    "query", ["", "?allowed_groups=tenant-b", "?x=1&allowed_groups=", "%3Fallowed_groups=tenant-b"]
)
def test_another_tenants_user_gets_403(site, query):
    bob = visitor(site, "bob", "tenant-b")
    assert bob.get(OTHERS).status == 200
    with app_is_not_reached(site):
        assert [bob.get(url + query).status for url in (EAST, WEST)] == [403, 403]


def test_the_longest_path_decides_the_groups_and_the_extra_headers(site, alice):
    paths = ("admin", "admin/", "admin/x", "admin;x", "%61dmin", "/admin", "administrator")
    assert [alice.get(EAST + path).status for path in paths] == [403] * 6 + [200]
    assert visitor(site, "root", "admins").get(f"{EAST}admin/x", {"Authorization": "Bearer own"}).status == 200
    seen = site.app.last
    assert (seen.path, seen.headers["authorization"], seen.headers["x-auth-request-user"]) == (
        "/admin/x",
        "Bearer own",
        "root",
    )
    assert "cookie" not in seen.headers


@pytest.mark.parametrize(
    "path", ["admin/../x", "admin/%2e%2E/x", "x/..;/admin", "x/..%2fadmin", "x\\..\\admin", "Admin", "%41DMIN/x"]
)
def test_a_path_that_nginx_and_an_app_could_read_differently_is_refused(site, alice, path):
    with app_is_not_reached(site):
        assert alice.get(EAST + path).status == 400


def test_a_group_full_of_syntax_is_only_a_name(site):
    groups = (ODD_GROUP, "b", "a")
    assert [visitor(site, "odd", group).get("https://odd.gw.test/").status for group in groups] == [200, 403, 403]


def test_a_group_with_a_comma_is_not_two_groups(site):
    assert visitor(site, "comma", "x,tenant-a").get(EAST).status == 403


def test_a_user_in_hundreds_of_groups_gets_in(site):
    groups = [f"department-of-things-{number}" for number in range(500)]
    assert visitor(site, "busy", *groups, "staff").get(EAST).status == 200
    assert site.app.last.headers["x-auth-request-groups"].split(",") == [*groups, "staff"]


def test_what_has_no_app_is_answered_by_the_gateway(site, alice):
    with app_is_not_reached(site):
        assert alice.get(f"{EAST}gone").status == 503
        assert alice.get(f"{EAST}.gateway/userinfo").status == 404
        assert alice.get(EAST, {"Host": "west.gw.test"}).status == 404


@pytest.mark.parametrize(
    ("sent", "seen"),
    [
        ("{login}", None),
        ("a=1; {login}", "a=1"),
        ("{login}; a=1", "a=1"),
        ('a=1;{login};b="x y"; {login}; c=', 'a=1;b="x y"; c='),
        (f"{COOKIE}_x_csrf=1; a=1; {{login}}; {COOKIE.upper()}=2", "a=1"),
        ("a=1; " + "{login}; " * 12 + "b=2", None),
    ],
)
def test_an_app_gets_its_own_cookies_and_never_the_logins(site, alice, sent, seen):
    assert alice.get(EAST, {"Cookie": sent.format(login=alice.login["Cookie"])}).status == 200
    assert site.app.last.headers.get("cookie") == seen


def test_an_app_sets_its_own_cookies_but_cannot_touch_the_login(site, alice):
    own = ["a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT; Path=/", "b=2,3; HttpOnly", "c="]
    lines = [own[0], f"{COOKIE}=x; Domain=gw.test; Path=/; Secure", *own[1:]]
    reply = alice.get(f"{EAST}?" + urlencode([*(("Set-Cookie", line) for line in lines), ("Clear-Site-Data", '"*"')]))
    assert (reply.cookies, reply.headers["Clear-Site-Data"]) == (own, None)
    assert alice.get(EAST).status == 200
    assert site.app.last.headers["cookie"] == "a=1; b=2,3; c="


def test_an_app_cannot_send_its_visitor_to_another_route_inside_nginx(site, alice):
    before = len(site.app.requests)
    assert alice.get(f"{EAST}?X-Accel-Redirect=/.gateway/userinfo").status == 200
    assert len(site.app.requests) == before + 1


def test_a_second_login_cookie_does_not_decide_who_the_visitor_is(site, alice):
    both = f"{visitor(site, 'bob', 'tenant-a').login['Cookie']}; {alice.login['Cookie']}"
    with app_is_not_reached(site):
        assert alice.get(EAST, {"Cookie": both}).status == 400


def test_one_apps_pages_cannot_call_another_as_their_visitor(site, alice):
    assert alice.get(EAST, {"Origin": EAST.rstrip("/")}, method="POST").status == 200
    with app_is_not_reached(site):
        for origin in (OTHERS.rstrip("/"), "null", "https://east.gw.test.elsewhere.test"):
            assert alice.get(EAST, {"Origin": origin, "Sec-Fetch-Site": "same-site"}, method="POST").status == 403


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_large_upload_arrives_whole(site, alice, is_chunked):
    body = bytes(range(256)) * 12_000
    sent = iter([body[:1000], body[1000:]]) if is_chunked else body
    assert alice.get(EAST, {"Content-Type": "x/y"}, method="POST", body=sent).status == 200
    assert (site.app.last.body == body, site.app.last.headers["content-type"]) == (True, "x/y")


@pytest.mark.parametrize("status", [401, 404, 500])
def test_an_apps_own_errors_pass(alice, status):
    assert alice.get(f"{EAST}?status={status}", PAGE).status == status


def test_a_websocket_is_passed_on_for_a_member_only(site, alice):
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Key": "key"}
    assert site.browser().get(EAST, upgrade).status == 401
    with contextlib.closing(site.connect("east.gw.test")) as connection:
        assert connection.ask("/socket", upgrade | alice.login).status == 101
        connection.sock.sendall(b"hello\n")
        assert connection.sock.recv(100) == b"hello\n"
    assert site.app.last.headers["sec-websocket-key"] == "key"


def test_logout_ends_that_login_in_both_regions_at_once_and_tells_the_provider(site, alice):
    second, replayed = visitor(site, "alice", "tenant-a"), alice.login
    site.provider.calls.clear()
    reply = alice.get(f"{LOGIN}/oauth2/sign_out?rd={OTHERS}{{id_token}}")
    assert (reply.status, reply.headers["Location"], alice.login) == (302, "/signed-out", {})
    assert site.provider.calls == ["/oauth2/end_session"]
    assert [alice.get(url, replayed).status for url in (EAST, WEST)] == [401, 401]
    assert [second.get(url).status for url in (EAST, WEST)] == [200, 200]


def test_requests_cost_the_provider_nothing(site, alice):
    site.provider.calls.clear()
    with contextlib.closing(site.connect("east.gw.test")) as connection:
        assert {connection.ask("/", alice.login).status for __ in range(200)} == {200}
    assert site.provider.calls == []


@pytest.mark.parametrize("outage", ["down", "frozen"])
def test_without_the_store_it_answers_503_and_keeps_the_cookie(site, alice, outage):
    urls = (EAST, WEST, f"{LOGIN}/oauth2/userinfo") if outage == "down" else (EAST,)
    with getattr(site.store, outage)(), app_is_not_reached(site):
        replies = [alice.get(url, PAGE) for url in urls]
    assert [(reply.status, reply.cookies) for reply in replies] == [(503, [])] * len(urls)
    settle(alice)


def test_a_logout_without_the_store_says_that_it_failed(site, alice):
    with site.store.down():
        reply = alice.get(f"{LOGIN}/oauth2/sign_out")
    assert (reply.status, reply.cookies) == (503, [])
    settle(alice)


def test_a_restart_of_the_store_that_no_request_saw_ends_no_login(site, alice):
    settle(alice)
    site.store.kill()
    site.store.follow()
    # Each replica now holds connections that are dead.
    assert {alice.get(url).status for url in (EAST, WEST) * 4} <= {200, 503}
    settle(alice)


def test_one_central_replica_is_enough_and_none_gives_503(site, alice):
    with site.central[0].down():
        assert {alice.get(url).status for url in (EAST, WEST) * 4} == {200}
        with site.central[1].down(), app_is_not_reached(site):
            assert [(reply.status, reply.cookies) for reply in map(alice.get, (EAST, WEST))] == [(503, [])] * 2
    settle(alice)


def test_the_store_admits_only_the_gateway_and_only_to_its_keys(site, alice):
    assert 28000 < int(site.ask_store("pttl", store_key(alice))) / 1000 <= 28800
    assert site.ask_store("get", store_key(alice), authenticated=False).startswith("NOAUTH")
    assert site.ask_store("get", "other").startswith("NOPERM")


def test_userinfo_is_served_only_to_listed_regions(site, alice):
    def status(identity):
        tls = ssl.create_default_context(cadata=site.secret()["mutual-ca.crt"])
        endpoint = site.central[0].endpoint("userinfo")
        connection = Connection(
            "userinfo.identity-gateway.internal", endpoint, identity.load_into(tls) if identity else tls
        )
        with contextlib.closing(connection):
            return connection.ask("/gateway/userinfo", alice.login).status

    region, keys = site.secret(f"{CENTRAL}-east"), site.secret("gpufleet-system")
    assert status(Identity(region["mutual.crt"], region["mutual.key"])) == 202
    assert status(None) == 400
    assert status(Authority.create("foreign").client("east")) == 400
    assert status(Authority(keys["ca_cert"], keys["ca_key"]).client("unlisted")) == 403
    assert [alice.get(LOGIN + path).status for path in ("/gateway/userinfo", "/oauth2/auth", "/store")] == [404] * 3


@pytest.mark.parametrize("file", ["mutual.crt", "mutual-ca.crt"])
def test_a_region_with_a_foreign_certificate_or_ca_gives_users_503(site, alice, monkeypatch, file):
    foreign = Authority.create("foreign")
    client = foreign.client("west")
    wrong = {"mutual.crt": client.cert, "mutual.key": client.key} if file == "mutual.crt" else {file: foreign.cert}
    pod = Pod(site.network, site.kube, f"{CENTRAL}-west")
    monkeypatch.setitem(site.routing, "west.gw.test", pod.follow(secret=wrong))
    with app_is_not_reached(site):
        # The log shows that it got as far as the central part.
        eventually(lambda: alice.get(WEST).status == 503 and ("status: 400" in pod.log or "verify error" in pod.log))
    pod.kill()


def test_no_log_holds_a_secret(site):
    browser = site.browser()
    callback = browser.callback_for(site.provider.user("alice", ["tenant-a"]), EAST)
    browser.get(callback)
    assert browser.get(f"{EAST}logged?token=of-the-app").status == 200
    eventually(lambda: "/logged" in site.regions["east"].log)
    logs = unquote("".join(pod.log for pod in (site.store, *site.central, *site.regions.values())))
    code = parse_qs(urlsplit(callback).query)["code"][0]
    assert [secret for secret in (code, "of-the-app", browser.login["Cookie"], CLIENT_SECRET) if secret in logs] == []


@pytest.fixture(scope="module")
def short_logins(site):
    """They stay short, so the tests that ask for them come last."""
    site.apply(refresh_seconds=REFRESH, idle_seconds=IDLE)


def test_an_idle_login_ends_and_one_in_use_goes_on(site, short_logins):
    # The busy one is the older, so it would end first.
    busy, idle = visitor(site, "busy", "tenant-a"), visitor(site, "idle", "tenant-a")
    first, replayed, key = busy.login, idle.login, store_key(idle)
    assert idle.get(EAST).status == 200
    assert 0 < int(site.ask_store("pttl", key)) <= IDLE * 1000
    while site.ask_store("pttl", key) != "-2":
        assert busy.get(f"{EAST}?status=404").status == 404
        time.sleep(0.5)
    assert [idle.get(url, replayed).status for url in (EAST, WEST)] == [401, 401]
    assert busy.get(WEST).status == 200
    assert busy.login != first


def test_concurrent_requests_spend_a_single_use_refresh_token_once(site, short_logins, alice, monkeypatch):
    monkeypatch.setattr(site.provider, "before_refresh", lambda: time.sleep(0.5))
    connections = [site.connect(host) for host in ("east.gw.test", "west.gw.test") * 10]
    login, together = alice.login, threading.Barrier(len(connections))

    def status(connection):
        with contextlib.closing(connection):
            together.wait()
            return connection.ask("/", login).status

    time.sleep(REFRESH + 1)
    site.provider.calls.clear()
    with ThreadPoolExecutor(len(connections)) as pool:
        assert list(pool.map(status, connections)) == [200] * 20
    assert site.provider.calls.count(TOKEN_PATH) == 1
