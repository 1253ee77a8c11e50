import numpy as np
import pytest

from validation.traces import read_trace

HEADER = "lp__,divergent__,energy__,B.1.1,B.2.1,B.1.2,B.2.2,sigma"


def write_chain(
    path, offset=0, warm_up="save_warmup = 0 (Default)", rows=3, end="# Elapsed Time: 1 s\n"
):
    lines = [f"-1,{row % 2},2,{offset + row},21,12,22,0.1" for row in range(rows)]
    settings = ["# model = line", "#     num_warmup = 3", f"#     {warm_up}", "#     thin = 2"]
    path.write_text("\r\n".join([*settings, HEADER, "# Adaptation terminated", *lines, end]))
    return path


def test_cmdstan_files_become_chains_with_their_shapes(tmp_path):
    trace = read_trace([write_chain(tmp_path / f"{i}.csv", 100 * i) for i in range(2)])
    assert trace["posterior"]["B"].values[1, 2].tolist() == [[102, 12], [21, 22]]
    assert trace["posterior"]["sigma"].shape == (2, 3)
    assert trace["sample_stats"]["diverging"].sum() == 2


@pytest.mark.parametrize("setting", ["save_warmup = 1", "save_warmup = true"])
def test_saved_warm_up_is_dropped(tmp_path, setting):
    trace = read_trace(write_chain(tmp_path / "a.csv", warm_up=setting, rows=5))
    assert trace["posterior"]["B"].values[0, :, 0, 0].tolist() == [2, 3, 4]


def test_npz(tmp_path):
    np.savez(tmp_path / "a.npz", w=np.ones((2, 5, 3)))
    assert read_trace(tmp_path / "a.npz")["posterior"]["w"].shape == (2, 5, 3)


def test_broken_files_name_their_cause(tmp_path):
    whole = write_chain(tmp_path / "a.csv")
    (tmp_path / "junk.npz").write_text("junk")
    for paths, cause in (
        ([whole, write_chain(tmp_path / "b.csv", rows=2)], "number of draws"),
        ([write_chain(tmp_path / "c.csv", end="-1,0,2")], "middle of a draw"),
        ([write_chain(tmp_path / "d.csv", end="a,b,c,d,e,f,g,h")], "not a CmdStan"),
        ([tmp_path / "junk.npz"], "not a readable"),
        ([tmp_path / "absent.nc"], "no such trace"),
    ):
        with pytest.raises(ValueError, match=cause):
            read_trace(paths)
