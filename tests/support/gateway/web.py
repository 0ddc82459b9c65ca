"""The two ends: a browser with a cookie jar, and an app that records what reaches it."""

import http.client
import http.cookiejar
import http.server
import socket
import urllib.request
from urllib.parse import parse_qsl, urljoin, urlsplit

COOKIE = "__Http-gpufleet-login"
PAGE = {"Accept": "text/html"}


class Connection(http.client.HTTPSConnection):
    def __init__(self, host, endpoint, tls):
        super().__init__(host, context=tls)
        self.sock = tls.wrap_socket(socket.create_connection(endpoint, 60), server_hostname=host)

    def ask(self, target, headers=None, method="GET", body=None):
        self.request(method, target, body, headers or {})
        reply = self.getresponse()
        reply.text, reply.cookies = reply.read().decode(), reply.headers.get_all("Set-Cookie", [])
        return reply


class Browser:
    def __init__(self, site):
        self._site, self._jar = site, http.cookiejar.CookieJar()

    def get(self, url, headers=None, **options):
        request, host = urllib.request.Request(url), urlsplit(url).hostname
        self._jar.add_cookie_header(request)
        headers = {**request.unredirected_hdrs, **(headers or {})}
        connection = self._site.connect(host)
        try:
            reply = connection.ask(url.partition(host)[2], headers, **options)
        finally:
            connection.close()
        self._jar.extract_cookies(reply, request)
        return reply

    def callback_for(self, user, url):
        """Follow an app's redirects up to the provider's answer."""
        while not url.startswith(self._site.provider.issuer):
            reply = self.get(url, PAGE)
            assert reply.status == 302, reply.text
            url = urljoin(url, reply.headers["Location"])
        return self._site.provider.approve(url, user)

    def log_in(self, user, url):
        reply = self.get(self.callback_for(user, url), PAGE)
        assert reply.status == 302, reply.text
        self.returned_to = reply.headers["Location"]
        return self

    @property
    def login(self):
        """As a header with which to replay it."""
        return next(({"Cookie": f"{COOKIE}={each.value}"} for each in self._jar if each.name == COOKIE), {})


class App(http.server.ThreadingHTTPServer):
    """The query's pairs become the answer's headers, but `status` its status. A WebSocket echoes one line."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Recorder)
        self.requests = []

    @property
    def last(self):
        return self.requests[-1]


class _Recorder(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.body = self._read_body()
        self.server.requests.append(_Seen(self))
        if self.headers["Upgrade"] == "websocket" and self.headers["Connection"] == "upgrade":
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n")
            self.wfile.write(self.rfile.readline())
            self.close_connection = True
            return
        pairs = parse_qsl(urlsplit(self.path).query)
        self.send_response(int(dict(pairs).get("status", 200)))
        for name, value in [*pairs, ("Content-Length", "0")]:
            self.send_header(name, value)
        self.end_headers()

    def do_POST(self):
        self.do_GET()

    def _read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def log_message(self, *__):
        pass


class _Seen:
    def __init__(self, handler):
        self.path, self.body = handler.path, handler.body
        self.headers = {name.lower(): ", ".join(handler.headers.get_all(name)) for name in handler.headers}
