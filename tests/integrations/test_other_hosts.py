"""A monitored run on two hosts, which are network namespaces that this test makes and joins by a cable."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import two_ranks
from helpers import random_model
from loops import TOKENIZER

from stagewise._record.opening import open_run

JOB = """
import torch, two_ranks
torch.distributed.init_process_group("gloo")
two_ranks.watch(two_ranks.sharded, "watched")
torch.distributed.destroy_process_group()
"""


@pytest.fixture
def hosts():
    def ip(line):
        return subprocess.run(["ip", *line.split()], capture_output=True).returncode

    names = [f"stagewise-{os.getpid()}-{n}" for n in (1, 2)]
    if not shutil.which("ip") or ip(f"netns add {names[0]}"):
        pytest.skip("making network namespaces needs iproute2, and root")
    try:
        lines = [f"netns add {names[1]}", f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}"]
        for n, name in enumerate(names, start=1):
            lines += [
                f"-n {name} addr add 10.99.0.{n}/24 dev wire",
                *(f"-n {name} link set {d} up" for d in ("wire", "lo")),
            ]
        assert not any(map(ip, lines))
        yield names
    finally:
        for name in names:
            ip(f"netns delete {name}")


def test_a_sharded_model_is_watched_over_the_network_as_in_one_process(hosts):
    for part in (random_model("llama", TOKENIZER), TOKENIZER):
        part.save_pretrained("base")
    shared = {"MASTER_ADDR": "10.99.0.1", "MASTER_PORT": "29500", "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "wire"}
    shared |= {"PYTHONPATH": str(Path(two_ranks.__file__).parent), "LOCAL_RANK": "0", "HF_HUB_OFFLINE": "1"}
    ranks = [
        subprocess.Popen(
            ["ip", "netns", "exec", name, sys.executable, "-c", JOB], env=os.environ | shared | {"RANK": str(n)}
        )
        for n, name in enumerate(hosts)
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    two_ranks.watch(lambda model: model, "alone")
    watched, alone = open_run("watched"), open_run("alone")
    assert watched.status() == "finished"
    for step in range(4):
        found, expected = (run.results(step).select("form_loss", "content_loss").to_numpy() for run in (watched, alone))
        assert found == pytest.approx(expected, abs=2e-3)
