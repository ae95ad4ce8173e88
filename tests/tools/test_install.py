"""Which torch `make setup` asks pip for, on machines that this one is not."""

import zipfile

import pytest

from tools import install

MIRROR = "file:///mirror"
LOCKED = f"torch=={install.locked()['torch']}"
ALLOWED = f"torch>={install.declared()['torch']}"


@pytest.fixture
def machine(monkeypatch):
    """`offers` are pairs of a requirement and an index, which is None for pip's own sources."""

    def with_torches(*offers, platform="linux", present=None):
        installed = []

        def pip_installs(*arguments, index=None, quietly=False):
            (wanted,) = (a for a in arguments if a.startswith("torch"))
            index = index and index.removeprefix(f"{MIRROR}/")
            if (wanted, index) in offers:
                installed.append((wanted, index, "--force-reinstall" in arguments))
            return (wanted, index) in offers

        monkeypatch.setattr(install, "pip_installs", pip_installs)
        monkeypatch.setattr(install, "installed_torch", lambda: present)
        monkeypatch.setattr(install.sys, "platform", platform)
        return installed

    return with_torches


@pytest.mark.parametrize(
    ("first", "platform", "warned"),
    [(0, "linux", False), (1, "linux", False), (2, "linux", False), (3, "linux", True),
     (4, "linux", True), (3, "darwin", False), (4, "darwin", False)],
)  # fmt: skip
def test_the_best_torch_on_offer_is_taken_and_cuda_never_silently(
    machine, capsys, first, platform, warned
):
    cpu = f"{LOCKED}+cpu"
    offers = [(cpu, None), (cpu, "cpu"), (ALLOWED, "cpu"), (LOCKED, None), (ALLOWED, None)]
    installed = machine(*offers[first:], platform=platform)
    install.install_torch(None, MIRROR)
    assert [entry[:2] for entry in installed] == [offers[first]]
    assert ("GB of CUDA libraries" in capsys.readouterr().out) == warned


@pytest.mark.parametrize(
    ("present", "asked", "expected"),
    [
        ("2.9.0+cu126", None, (f"{LOCKED}+cu126", "cu126", False)),
        ("2.9.0", None, (LOCKED, None, False)),
        ("2.9.0+cpu", "cuda", (LOCKED, None, True)),
    ],
)
def test_a_build_stays_until_another_is_named(machine, present, asked, expected):
    offers = [(f"{LOCKED}+{build}", build) for build in ("cpu", "cu126")]
    installed = machine(*offers, (LOCKED, None), present=present)
    install.install_torch(asked, MIRROR)
    assert installed == [expected]


def test_a_cuda_release_that_is_named_is_not_replaced_by_another(machine):
    installed = machine((LOCKED, None))
    with pytest.raises(SystemExit, match="cu118 cannot be reached, or has no torch"):
        install.install_torch("cu118", MIRROR)
    assert not installed


def test_a_platform_without_the_locked_versions_gets_others(monkeypatch, capsys):
    monkeypatch.setattr(install, "pip_installs", lambda *given, **_: "--constraint" not in given)
    install.install_skinns(None)
    assert "locked versions cannot be installed" in capsys.readouterr().out


@pytest.mark.slow
def test_pip_takes_the_index_s_torch_over_a_newer_one_that_the_site_keeps(tmp_path, monkeypatch):
    pages = tmp_path / "cpu" / "torch"
    pages.mkdir(parents=True)
    for folder, version in ((pages, "2.6.0+cpu"), (tmp_path, "2.7.0")):
        name = f"torch-{version}-py3-none-any.whl"
        (folder / "index.html").write_text(f'<a href="{name}">{name}</a>')
        with zipfile.ZipFile(folder / name, "w") as wheel:
            about = f"torch-{version}.dist-info"
            wheel.writestr(f"{about}/METADATA", f"Name: torch\nVersion: {version}\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\n")
            wheel.writestr(f"{about}/RECORD", "")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    into = ("--no-deps", "--target", str(tmp_path / "target"))
    assert install.pip_installs(*into, ALLOWED, index=pages.parent.as_uri())
    assert (tmp_path / "target" / "torch-2.6.0+cpu.dist-info").exists()
