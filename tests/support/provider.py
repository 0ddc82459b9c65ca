"""An OIDC provider for tests: oidc-provider-mock, over TLS on loopback. It takes any client id and secret."""

import secrets
import threading
from contextlib import contextmanager
from datetime import timedelta
from urllib.parse import parse_qs, quote, urlsplit

import flask
import oidc_provider_mock
import requests
from werkzeug.datastructures import ImmutableMultiDict
from werkzeug.serving import WSGIRequestHandler, make_server

from lab.pki import Authority

TOKEN_PATH = "/oauth2/token"


class Provider:
    """`issuer` is its URL and `ca_cert` its CA as PEM, also in `ca_file`. `calls` lists the paths that it served."""

    def __init__(self, folder, token_seconds=3600):
        authority = Authority.create("provider")
        self.ca_cert, self.ca_file = authority.cert, folder / "provider-ca.crt"
        self.ca_file.write_text(self.ca_cert)
        self.calls = []
        self.before_refresh = lambda: None
        self._down = False
        self._unspent = {}
        app = oidc_provider_mock.app(access_token_max_age=timedelta(seconds=token_seconds))
        app.before_request(self._receive)
        app.after_request(self._make_single_use)
        context = authority.server_context("127.0.0.1", "localhost")
        self._server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=_Quiet, ssl_context=context)
        self.issuer = f"https://127.0.0.1:{self._server.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *__):
        self._server.shutdown()
        self._server.server_close()

    def user(self, name, groups=(), **claims):
        """Define or redefine a user, whose `sub` is `name`."""
        claims = {"email": f"{name}@example.com", "email_verified": True, "groups": list(groups), **claims}
        self._request("PUT", f"{self.issuer}/users/{quote(name, safe='')}", json=claims)
        return name

    def approve(self, authorize_url, name):
        """Log in at the provider's form. Returns the URL that a browser is then sent to."""
        return self._request("POST", authorize_url, data={"sub": name}).headers["Location"]

    def id_token(self, name, client_id):
        """An ID token whose audience is `client_id`, from the authorization code flow."""
        redirect = {"redirect_uri": "http://localhost:8000"}
        query = {"client_id": client_id, "response_type": "code", "scope": "openid email profile", **redirect}
        url = requests.Request("GET", f"{self.issuer}/oauth2/authorize", params=query).prepare().url
        code = parse_qs(urlsplit(self.approve(url, name)).query)["code"][0]
        grant = {"grant_type": "authorization_code", "code": code, **redirect}
        return self._request("POST", self.issuer + TOKEN_PATH, data=grant, auth=(client_id, "any")).json()["id_token"]

    def revoke(self, name):
        """Revoke the user's access and refresh tokens. Like any ID token, those already issued stay valid."""
        self._request("POST", f"{self.issuer}/users/{quote(name, safe='')}/revoke-tokens")

    @contextmanager
    def down(self):
        self._down = True
        try:
            yield
        finally:
            self._down = False

    def _request(self, method, url, **options):
        with requests.Session() as session:
            session.trust_env = False
            response = session.request(method, url, verify=self.ca_file, allow_redirects=False, timeout=60, **options)
        assert response.status_code < 400, response.text
        return response

    def _receive(self):
        request = flask.request
        self.calls.append(request.path)
        if self._down:
            return "down", 503
        if request.path == TOKEN_PATH and request.form.get("grant_type") == "refresh_token":
            flask.g.refresh_token = self._unspent.pop(request.form["refresh_token"], None)
            if not flask.g.refresh_token:
                return {"error": "invalid_grant"}, 400
            self.before_refresh()
            request.form = ImmutableMultiDict({**request.form, "refresh_token": flask.g.refresh_token})
        return None

    def _make_single_use(self, response):
        """The mock's refresh tokens last for ever. Hand out aliases that work once, as careful providers do."""
        if flask.request.path == TOKEN_PATH and response.status_code == 200:
            body, alias = response.get_json(), secrets.token_urlsafe()
            self._unspent[alias] = body.get("refresh_token") or flask.g.refresh_token
            response.set_data(flask.json.dumps({**body, "refresh_token": alias}))
        return response


class _Quiet(WSGIRequestHandler):
    def log(self, *__):
        pass
