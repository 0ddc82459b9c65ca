"""ufm_security_profile on files alone."""

import json
import os
import re

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.gpufleet.tenancy.plugins.modules.ufm_security_profile import OPERATION
from tests.support.running import Modules

SECURED = "secured_bare_metal_cloud"
OWN = "0x0002c90300000001"
KEY = "0x00c0ffee00c0ffee"
GV = "[SubnetManager]\nm_key_per_port = false\n\n# About the network\n[MngNetwork]\ndefault_membership = full\n"
SM = f"# The port\nguid {OWN}\nsm_key 0x0000000000000001\n"


class Site:
    def __init__(self, folder):
        self.folder, self.gv, self.sm = folder, folder / "gv.cfg", folder / "opensm/opensm.conf"
        self.options = {"config_dir": folder, "pid_file": folder / "none.pid"}
        self.sm.parent.mkdir()
        self.write(GV, SM)

    def write(self, gv, sm):
        self.gv.write_bytes(gv.encode())
        self.sm.write_bytes(sm.encode())

    def read(self):
        return self.gv.read_bytes().decode(), self.sm.read_bytes().decode()

    def keys(self):
        return dict(re.findall(r"(?m)^(\w*(?:key|seed))[ =]+(0x\w+)", "".join(self.read())))

    def apply(self, profile=SECURED, how="run", **options):
        options = {"profile": profile, "allowed_sm_guids": OWN if profile == SECURED else None, **options}
        return getattr(Modules(), how)("ufm_security_profile", **self.options | options)

    def failures(self):
        return [line.split(":")[0] for line in Modules().run("ufm_security_profile_info", **self.options)["failures"]]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_bare_metal_changes_one_word_and_keeps_owner_mode_and_a_backup(site):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(site.gv, *owner)
    site.gv.chmod(0o664)
    assert site.apply("bare_metal_cloud")["restart_required"]
    assert site.read() == (GV.replace("= full", "= limited"), SM)
    status = site.gv.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*owner, 0o664)
    backup = site.folder / ".gpufleet/gv.cfg.backup"
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == (GV, 0o600)


def test_secured_writes_the_documented_settings(site):
    site.apply()
    gv, sm = (re.sub(r"(key|seed)([ =]+)0x\w+", r"\1\2KEY", text) for text in site.read())
    assert gv == (
        "[SubnetManager]\nm_key_per_port = true\nglobal_m_key_seed = KEY\n\n# About the network\n"
        "[MngNetwork]\ndefault_membership = limited\n[MADLimiter]\nmad_limiter_enabled = true\n"
    )
    assert set(sm.splitlines()) >= {
        *("m_key_protection_level 2", "m_key_lease_period 60", "sm_key KEY", "sa_key KEY", "key_mgr_seed KEY"),
        *("vs_key_enable 2", "cc_key_enable 2", "n2n_key_enable 2", "sa_enhanced_trust_model TRUE"),
        f"allowed_sm_guids {OWN}",
    }
    assert site.failures() == ["restarted"]


def test_check_mode_writes_nothing_and_no_result_shows_a_key(site):
    planned = site.apply(check_mode=True, management_keys={"sm_key": KEY})
    assert site.read() == (GV, SM)
    assert not (site.folder / ".gpufleet").exists()
    done = site.apply(management_keys={"sm_key": KEY})
    assert done["diff"] == planned["diff"]
    assert len(set(site.keys().values())) == 4
    for key in site.keys().values():
        assert not re.search(f"{int(key, 16):x}|{int(key, 16)}", json.dumps(done))


def test_untidy_files_get_the_same_settings_and_stay_as_they_were_typed(site):
    site.write(
        "\ufeff[MngNetwork]\r\n#default_membership = full\r\nDefault_Membership\t=\tfull  # why\r\n"
        "default_membership=full\r\n[Other]\r\ndefault_membership = full",
        f"\tguid\t{OWN}\r\n# sm_key 0x5\r\nsm_key 0x7\r\nsm_key\t{KEY} # ours\r\nsa_key = 0x5\r\n"
        "part_enforce off\r\npart_enforce\r\nsa_enhanced_trust_model true",
    )
    site.apply()
    gv, sm = site.read()
    assert gv.startswith(
        "\ufeff[MngNetwork]\r\n#default_membership = full\r\nDefault_Membership\t=\tlimited  # why\r\n"
        "default_membership=limited\r\n[Other]\r\ndefault_membership = full\r\n"
    )
    assert sm.startswith(f"\tguid\t{OWN}\r\n# sm_key 0x5\r\nsm_key 0x7\r\nsm_key\t{KEY} # ours\r\nsa_key 0x")
    assert "part_enforce both\r\npart_enforce both\r\nsa_enhanced_trust_model TRUE\r\n" in sm
    assert not re.search(r"(?<!\r)\n", gv + sm)
    assert site.failures() == ["restarted"]
    assert not site.apply()["changed"]


def test_keys_change_only_when_asked(site):
    site.write(GV, f"{SM}m_key {KEY}\n")
    site.apply()
    keys = site.keys()
    assert keys["global_m_key_seed"] == KEY
    assert "rotate_keys: [sm_key]" in site.apply(how="refusal", management_keys={"sm_key": KEY})
    site.apply(management_keys={"sm_key": KEY}, rotate_keys=["sm_key"])
    assert site.keys() == keys | {"sm_key": KEY}

    assert "confirm_downgrade: bare_metal_cloud" in site.apply("bare_metal_cloud", "refusal")
    site.apply("bare_metal_cloud", confirm_downgrade="bare_metal_cloud")
    assert site.keys() == keys | {"sm_key": KEY}
    assert site.failures() == ["sa_trust", "mad_limiter", "restarted"]

    site.apply("bare_metal_cloud", clear_keys=True)
    assert [int(site.keys()[name], 16) for name in ("global_m_key_seed", "m_key", "sm_key", "sa_key")] == [0, 0, 1, 1]
    assert "vs_key_enable 1" in site.read()[1]


def test_general_never_opens_a_fabric_unasked(site):
    site.write(GV.replace("full", "limited"), SM)
    assert "confirm_downgrade: general" in site.apply("general", "refusal", confirm_downgrade="yes")
    site.apply("general", confirm_downgrade="general")
    assert site.read() == (GV, SM)


def test_a_restore_gives_what_the_manager_last_ran_with_and_loses_no_key(site):
    site.apply("bare_metal_cloud")
    site.apply()
    keys = site.keys()
    assert Modules().run("ufm_security_profile", state="restored", **site.options)["restart_required"]
    assert site.read() == (GV, SM)
    site.apply()
    assert site.keys() == keys


def test_a_key_that_ufm_randomizes_is_left_to_it_and_cloud_profile_is_only_reported(site):
    site.write(f"{GV}randomize_sa_key = true\ncloud_profile = 2\n", SM)
    site.apply()
    assert "\nsa_key" not in site.read()[1]
    assert Modules().run("ufm_security_profile_info", **site.options)["cloud_profile"] == "2"
    assert site.failures() == ["restarted"]


def test_static_topology_needs_links(site):
    assert "leave every link out" in site.apply(how="refusal", static_topology=True)
    (site.folder / "opensm/topoconfig.conf").write_text(f"{OWN},1,0x200001,2,Any,Active\n")
    site.apply(static_topology=True)
    assert "topoconfig_enabled = true" in site.read()[0]
    assert not site.apply()["changed"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"allowed_sm_guids": None}, f"here {OWN}"),
        ({"allowed_sm_guids": ["0x0002c90300000002"]}, "every UFM"),
        ({"management_keys": {"m_key": 123456}}, "quote it"),
        ({"management_keys": {"m_key": "0x5\nsm_key 1"}}, "hexadecimal digits"),
        ({"management_keys": {"sa_key": "0x1"}}, "everyone knows"),
        ({"clear_keys": True}, "would undo"),
        ({"state": "restored"}, "no backup"),
    ],
)
def test_bad_input_changes_nothing(site, options, words):
    assert words in site.apply(how="refusal", **options)
    assert site.read() == (GV, SM)


def test_no_profile_is_assumed():
    [message] = ArgumentSpecValidator(OPERATION.options, **OPERATION.rules).validate({}).error_messages
    assert message.endswith("are missing: profile")


def test_a_file_that_could_be_misread_is_refused(site):
    site.write(GV.replace("\n", "\r"), SM)
    assert "Unix line ends" in site.apply(how="refusal")
    site.gv.write_text(GV, encoding="utf-16")
    assert "save it as UTF-8" in site.apply(how="refusal")


def test_opensm_gets_no_option_that_it_would_ignore(site):
    result = site.apply(backend="opensm", config_dir=site.sm.parent)
    assert {"mad_limiter", "sa_trust", "allowed_sm_guids", "m_key_per_port"} <= set(result["unsupported"])
    written = {line.split()[0] for line in site.read()[1].splitlines()[2:]}
    assert written == {"sm_key", "sa_key", "m_key", "m_key_protection_level", "m_key_lease_period"}
    assert "ALL=limited, SELF=full" in (site.sm.parent / "partitions.conf").read_text()
