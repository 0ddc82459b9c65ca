"""Logging in, TLS, retries and paging."""

import socket

import pytest

from lab.pki import Authority

TOKEN = "/api/v1/token"
CLUSTERS = "/api/v1/clusters"


def test_a_wrong_password_is_tried_once_and_not_shown(runai):
    message = runai.refusal("cluster_info", runai_password="not-the-password")
    assert "refuses the login of admin@example.com; check runai_username and runai_password" in message
    assert "not-the-password" not in message
    assert runai.plane.requests() == [("POST", TOKEN, 400)]


def test_a_service_account_logs_in_from_the_environment(runai, modules, edge, monkeypatch):
    login = runai.login | {"runai_username": "", "runai_password": "", "runai_validate_certs": " yes"}
    login |= {"runai_client_id": runai.plane.client_id, "runai_client_secret": f"{runai.plane.client_secret}\r\n"}
    for option, value in login.items():
        monkeypatch.setenv(option.upper(), value)
    assert [cluster["uuid"] for cluster in modules.run("runai_cluster_info")["clusters"]] == [edge]
    message = modules.refusal("runai_cluster_info", runai_client_secret="wrong")
    assert "check runai_client_id and runai_client_secret" in message


def test_a_token_that_expires_mid_run_is_replaced(runai, edge):
    runai.plane.inject("expire_tokens", method="POST", path="*/projects")
    start = len(runai.plane.requests())
    runai.run("project", cluster="edge", name="nlp", gpus=1)
    posts = [(path, status) for method, path, status in runai.plane.requests()[start:] if method == "POST"]
    projects = "/api/v1/org-unit/projects"
    assert posts == [(TOKEN, 200), (projects, 401), (TOKEN, 200), (projects, 201)]


def test_tokens_that_never_work_end_the_task(runai):
    runai.plane.inject("expire_tokens", path=CLUSTERS, times=-1)
    assert "rejects the tokens that it has just issued" in runai.refusal("cluster_info")
    assert runai.count("POST", TOKEN) == 3


@pytest.mark.parametrize("fault", ["unavailable", "html", "html_200", "html_404", "lose_reply"])
def test_a_control_plane_that_is_starting_is_waited_for(runai, edge, fault):
    runai.plane.inject(fault, path=TOKEN, times=2)
    runai.plane.inject(fault, path=CLUSTERS, times=1)
    result = runai.run("cluster_info")
    assert [cluster["name"] for cluster in result["clusters"]] == ["edge"]
    assert result["progress"][0].startswith("trying again: ")


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("unavailable", "with 503 (Please try again in few minutes). See the pods in namespace runai-backend."),
        ("html", "with 502 and the page '502 Bad Gateway', not with Run:ai's JSON. Check runai_url"),
        ("html_200", "with 200 and the page '200 OK', not with Run:ai's JSON."),
        ("lose_reply", "no reply from Run:ai at https://"),
    ],
)
def test_a_fault_that_stays_is_explained(runai, fault, expected):
    runai.plane.inject(fault, times=-1)
    message = runai.refusal("cluster_info", timeout=0)
    assert "gave up after 0 s" in message
    assert expected in message
    assert "<" not in message


@pytest.mark.parametrize(
    ("fault", "expected"),
    [("forbidden", "Give admin@example.com a role that allows this"), ("html_302", "with 302 and the page")],
)
def test_what_will_not_pass_is_not_repeated(runai, fault, expected):
    runai.plane.inject(fault, path=CLUSTERS, times=-1)
    assert expected in runai.refusal("cluster_info")
    assert runai.count("GET", CLUSTERS) == 1


def test_a_closed_port_is_explained(runai):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        message = runai.refusal("cluster_info", runai_address=f"127.0.0.1:{bound.getsockname()[1]}", timeout=0)
    assert "Connection refused" in message
    assert "Check runai_url and that it is up" in message


def test_no_password_goes_to_a_certificate_that_is_not_trusted(runai):
    other_authority = Authority.create("other").cert
    for options in ({"runai_ca_cert": None}, {"runai_ca_cert": other_authority}, {"runai_url": "other.runai.test"}):
        message = runai.refusal("cluster_info", **options)
        assert "is not trusted" in message
        assert "Set runai_ca_cert" in message
    assert runai.plane.requests() == []


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_verification_can_be_turned_off_with_a_warning(runai):
    [warning] = runai.run("cluster_info", runai_ca_cert=None, runai_validate_certs=False)["warnings"]
    assert "is not verified" in warning


def test_a_url_alone_is_enough_with_the_authority_as_text(lab, modules, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password else\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("no_proxy", "localhost")
    with lab.runai_control_plane("localhost") as plane:
        result = modules.run(
            "runai_cluster_info",
            runai_url=f" LOCALHOST:{lab.runai_port}/ ",
            runai_ca_cert=lab.ca_file.read_text().replace("\n", "\r\n"),
            runai_username=plane.username,
            runai_password=f"{plane.password}\n",
        )
    assert result["clusters"] == []


def test_lists_are_read_past_the_largest_page(runai, edge):
    names = [f"p{number:03}" for number in range(501)]
    with runai.client() as api:
        for name in names:
            api.create("org-unit/projects", {"name": name, "clusterId": edge, "resources": []}, lambda: None)
            api.create(
                "node-pools", {"name": name, "clusterId": edge, "labelKey": "a", "labelValue": "b"}, lambda: None
            )
            rule = {"subjectId": name, "subjectType": "group", "roleId": 1, "scopeType": "cluster", "scopeId": edge}
            api.create("authorization/access-rules", rule, lambda: None)
    assert [project["name"] for project in runai.run("project_info", cluster="edge")["projects"]] == names
    assert not runai.run("access_rule", cluster="edge", group="p500", role="System administrator")["changed"]
    changed = runai.run("project", cluster="edge", name="p500", node_pool="p500", gpus=1)
    assert changed["project"]["quotas"]["p500"]["gpus"] == 1
