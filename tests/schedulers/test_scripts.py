"""The scripts that ship. To accept a change: run with FRHPC_REWRITE=1 and read the diff."""

import os
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers import BatchJob, Cluster, Resources, Site, get_scheduler, load_site
from fr_hpc.schedulers.script import quote

EXPECTED = Path(__file__).parent / "expected"
FULL_SITE = {
    "queue": "gpu",
    "gather_queue": "short",
    "account": "nlp",
    "qos": "normal",
    "gpu_type": "h100",
    "throttle": 8,
    "modules": ("cuda/12.4",),
    "setup": ('export HF_HOME="$HOME/weights"',),
    "memory_unit": "GB",
    "memory_scope": "task",
}
DIRECTIVES = {"slurm": ("--constraint=nvlink",), "lsf": ('-R "select[nvlink]"',)}


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    monkeypatch.setattr(Cluster, "ask", lambda *_: "")


def render(profile, *, light=False, folder=Path("/data/run"), **site_keys):
    site = Site(scheduler="local") if profile == "local" else load_site(profile)
    job = BatchJob(
        "frhpc-1",
        ["/opt/frhpc/bin/python", "-m", "fr_hpc", str(folder)],
        folder,
        folder / "logs" / ("gather" if light else "worker"),
        Resources(workers=16, gpus=2, cpus=16, memory="128GB", time="4h"),
        array=None if light else 16,
        light=light,
        variables={"HF_HUB_OFFLINE": "1"},
    )
    site = msgspec.structs.replace(site, **site_keys)
    return get_scheduler(site.scheduler, site, folder).render(job)


@pytest.fixture(params=["local", "slurm", "lsf", "openlava"])
def profile(request):
    return request.param


@pytest.mark.parametrize("role", ["workers", "gather"])
def test_scripts_are_as_checked_in(profile, role):
    directives = {"directives": DIRECTIVES.get(profile, ()), "gather_directives": ()}
    script = render(profile, light=role == "gather", **FULL_SITE, **directives)
    expected = EXPECTED / f"{profile}-{role}.txt"
    if os.environ.get("FRHPC_REWRITE"):
        expected.write_text(script)
    assert script == expected.read_text()


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
@pytest.mark.parametrize("folder", ["/data/run", "/a b/$x `y` 'z' “q” ~ \\ %j\n#BSUB -H"])
def test_scripts_pass_shellcheck(profile, folder, tmp_path):
    (tmp_path / "workers").write_text(render(profile, folder=Path(folder), **FULL_SITE))
    (tmp_path / "gather").write_text(render(profile, folder=Path(folder), light=True))
    done = subprocess.run(["shellcheck", *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])))
def test_a_quoted_word_is_one_line_that_bash_reads_back(text):
    word = quote(text)
    assert word.isprintable()
    assert "#" not in word
    printed = subprocess.run(["bash", "-c", f"printf %s {word}"], capture_output=True).stdout
    assert printed == text.encode()


def test_a_site_may_bring_its_own_template(tmp_path):
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours" / "body.sh").write_text("echo ${#PATH} {{ job.name }}\r\n")
    (tmp_path / "site.toml").write_text('scheduler = "slurm"\ntemplates = "ours"')
    script = render(str(tmp_path / "site.toml"))
    assert "#SBATCH --array=1-16\n" in script
    assert script.endswith("\necho ${#PATH} frhpc-1\n")

    (tmp_path / "ours" / "body.sh").write_text("{{ job.nmae }}")
    with pytest.raises(SettingsError, match="nmae"):
        render(str(tmp_path / "site.toml"))
