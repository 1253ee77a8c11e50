import numpy as np
import pandas as pd
import pytest

from validation.backends.reader import FORMATS, read_trace
from validation.backends.rounding import coarseness
from validation.backends.trace import Trace
from validation.core.errors import InputError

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
    assert trace.values["B"][1, 2].tolist() == [[102, 12], [21, 22]]
    assert trace.values["sigma"].shape == (2, 3)
    assert trace.divergences == 2


@pytest.mark.parametrize("setting", ["save_warmup = 1", "save_warmup = true"])
def test_saved_warm_up_is_dropped(tmp_path, setting):
    trace = read_trace(write_chain(tmp_path / "a.csv", warm_up=setting, rows=5))
    assert trace.values["B"][0, :, 0, 0].tolist() == [2, 3, 4]


def write_csv(folder, values):
    for chain, (w, sd) in enumerate(zip(values["w"], values["sd"], strict=True)):
        table = pd.DataFrame(np.column_stack([w, sd]), columns=["w.1", "w.2", "w.3", "sd"])
        table.to_csv(folder / f"chain-{chain}.csv", index=False)


WRITERS = {
    ".nc": lambda folder, values: (
        Trace(values).to_tree().to_netcdf(folder / "a.nc", engine="h5netcdf")
    ),
    ".npz": lambda folder, values: np.savez(folder / "a.npz", **values),
    ".csv": write_csv,
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_back_what_was_written_or_names_a_broken_file(suffix, tmp_path, rng):
    values = {"w": rng.normal(size=(2, 5, 3)), "sd": rng.gamma(2, size=(2, 5))}
    WRITERS[suffix](tmp_path, values)
    trace = read_trace(tmp_path / f"*{suffix}")
    assert trace.values.keys() == values.keys()
    for name in values:
        np.testing.assert_allclose(trace.values[name], values[name], rtol=1e-13)
    (tmp_path / f"junk{suffix}").write_text("junk\nand more")
    with pytest.raises(InputError, match="junk"):
        read_trace(tmp_path / f"junk{suffix}")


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


def test_rstan_states_its_warm_up_in_another_way(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("# iter=5\n# warmup=2\n# save_warmup=1\n# thin=1\nlp__,w\n0,9\n0,8\n0,1\n0,2\n")
    assert read_trace(path).values["w"].tolist() == [[1, 2]]


@pytest.mark.parametrize("method", ["optimize", "variational", "pathfinder", "laplace"])
def test_stan_output_that_is_no_sample_is_refused(method, tmp_path):
    with pytest.raises(InputError, match="not posterior draws"):
        read_trace(write_chain(tmp_path / "a.csv", warm_up=f"method = {method}"))


def test_rounding_is_named_only_where_it_matters(rng):
    def written(mean):
        draws = [float(f"{value:.6g}") for value in rng.normal(mean, 0.01, 2000)]
        return coarseness(Trace({"w": np.reshape(draws, (2, -1))}), ["w"])

    assert "6 significant digits" in written(1234.5)
    assert written(1.2345) is None


@pytest.mark.parametrize("end", ["# Elapsed Time: 1 s\r\n", ""])
def test_every_spelling_of_what_is_not_finite_is_read(tmp_path, end):
    nans = ["-nan(ind)", "nan(snan)", "NaN", "-nan", "-1.#IND", "1.#QNAN0", "-1.#IND0e+000"]
    cells = ["1.#INF", "-1.#INF00", "+inf", *nans]
    lines = [r"# file = C:\Users\José", "a,b,c", *(f"{cell},2.5,{cell}" for cell in cells), end]
    (file := tmp_path / "a.csv").write_bytes("\r\n".join(lines).encode("cp1252"))
    values = read_trace(file).values
    np.testing.assert_array_equal(values["c"][0], [np.inf, -np.inf, np.inf] + [np.nan] * len(nans))
    assert (values["b"] == 2.5).all()
